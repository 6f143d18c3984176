// An ensemble's file holds its members' files. docs/checkpoints.md has the format.
#pragma once

#include "common/formats/safetensors.hpp"

namespace nnladder {

constexpr const char* kMembersKey = "members";

struct MemberFile {
  Safetensors contents;
  double share = 1;
};

// Each member's tensors get a prefix. The metadata is the first's, with a list of how each differs from that.
Safetensors joined(std::vector<MemberFile> members);

// Throws a std::exception if the list is damaged, or if a tensor belongs to no member.
std::vector<MemberFile> members_in(Safetensors file);

}  // namespace nnladder
