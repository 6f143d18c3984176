// The preprocessor as a weights file's metadata. docs/checkpoints.md has the format.
#pragma once

#include <map>
#include <string>

#include "common/data/schema.hpp"

namespace nnladder {

using Metadata = std::map<std::string, std::string>;

constexpr int kNewestFormat = 3;        // every version from 1 to this one can be read
constexpr int kFormatBeyondBasics = 3;  // for a layer or a recipe that is not basic

// The oldest format whose readers apply this preprocessor rightly.
int format_for(const Schema& schema);

Metadata metadata_of(const Schema& schema);
Schema parse_schema(const Metadata& metadata);  // throws something if it is damaged

}  // namespace nnladder
