// Which columns of a file are the label and the features: a short list of rules, each of which says what it
// decided. docs/data.md has the same list.
#pragma once

#include "common/formats/columns.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

struct Roles {
  Positions label;  // one column, several, or none
  Positions features;
};

// The features that it had to read, it leaves in data.table, in their kinds. It sets data.dropped.
Roles roles_of(const Columns& columns, const ReadOptions& options, Dataset& data, Notes& notes);

}  // namespace nnladder
