// The preprocessor as a weights file's metadata. docs/checkpoints.md has the format.
#pragma once

#include <map>
#include <string>

#include "common/data/schema.hpp"

namespace nnladder {

using Metadata = std::map<std::string, std::string>;

constexpr const char* kVersionKey = "nnladder_format";
constexpr int kFormat = 4;  // the one that is written; migrate.hpp reads those before it

Metadata metadata_of(const Schema& schema);
Schema parse_schema(const Metadata& metadata);  // throws something if it is damaged

}  // namespace nnladder
