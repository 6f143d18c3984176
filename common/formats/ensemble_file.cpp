#include "common/formats/ensemble_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "common/json.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

std::string prefix_of(std::size_t member) { return fmt::format("members.{}.", member); }

}  // namespace

Safetensors joined(std::vector<MemberFile> members) {
  Safetensors file{{}, members.front().contents.metadata};
  const nlohmann::json first = file.metadata;
  nlohmann::json list;
  for (MemberFile& member : members) {
    for (auto& [key, tensor] : member.contents.tensors)
      file.tensors[prefix_of(list.size()) + key] = std::move(tensor);
    nlohmann::json changes = nlohmann::json::object();  // a JSON merge patch
    for (const auto& [key, value] : file.metadata) changes[key] = nullptr;
    for (const auto& [key, value] : member.contents.metadata) {
      changes[key] = value;
      if (first.contains(key) && first[key] == value) changes.erase(key);
    }
    list.push_back({{"share", member.share}, {"metadata", changes}});
  }
  file.metadata[kMembersKey] = list.dump();
  return file;
}

std::vector<MemberFile> members_in(Safetensors file) {
  const nlohmann::json list = nlohmann::json::parse(file.metadata.at(kMembersKey));
  file.metadata.erase(kMembersKey);
  if (!list.is_array() || list.size() > limits::kMembers) throw std::out_of_range("members");
  std::vector<MemberFile> members;
  for (const nlohmann::json& entry : list) {
    nlohmann::json metadata = file.metadata;
    metadata.merge_patch(entry.at("metadata"));
    const std::string prefix = prefix_of(members.size());
    MemberFile& member = members.emplace_back(MemberFile{{{}, metadata}, entry.at("share")});
    for (auto own = file.tensors.lower_bound(prefix);
         own != file.tensors.end() && own->first.starts_with(prefix); own = file.tensors.erase(own))
      member.contents.tensors[own->first.substr(prefix.size())] = std::move(own->second);
    if (!(member.share >= 0)) throw std::out_of_range("share");
  }
  if (!file.tensors.empty() ||
      std::ranges::none_of(members, [](const MemberFile& one) { return one.share > 0; }))
    throw std::out_of_range("members");
  return members;
}

}  // namespace nnladder
