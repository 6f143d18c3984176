// Columns as users and headers name them.
#pragma once

#include "common/formats/columns.hpp"

namespace nnladder {

bool contains(const Positions& positions, std::size_t c);

// A column by its name, its number from 1, "first" or "last". Throws InputError, naming the setting.
std::size_t column_asked_for(const Columns& columns, const std::string& name, const char* setting_name);
// One such name, or several joined by commas.
Positions columns_asked_for(const Columns& columns, const std::string& names, const char* setting_name);

// Names that say "this is a class", and names that only say "this is the target".
bool is_class_name(const std::string& name);
bool is_target_name(const std::string& name);
std::vector<std::string> sure_label_names();

}  // namespace nnladder
