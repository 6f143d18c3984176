// Which columns of a table are the label and the features: a short list of rules, each of which says what it
// decided. docs/data.md has the same list.
#pragma once

#include "common/formats/columns.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

struct Roles {
  Positions label;  // one column, several that are one-hot, or none
  Positions features;
  std::vector<bool> as_text;         // of each feature
  std::vector<std::string> dropped;  // the titles of the others, unless they are empty
};

Roles roles_of(const Columns& columns, const ReadOptions& options, Notes& notes);

}  // namespace nnladder
