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

// A column by its name, its number from 1, "first" or "last". Throws InputError, naming the setting.
std::size_t column_asked_for(const Columns& columns, const std::string& name, const char* setting_name);

// Names that say "this is a class", and names that only say "this is the target".
bool is_class_name(const std::string& name);
bool is_target_name(const std::string& name);
std::vector<std::string> sure_label_names();

}  // namespace nnladder
