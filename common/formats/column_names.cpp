#include "common/formats/column_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/error.hpp"
#include "common/data/cell.hpp"

namespace nnladder {

bool contains(const Positions& positions, std::size_t c) {
  return std::ranges::find(positions, c) != positions.end();
}

std::vector<std::string> sure_label_names() { return {"label", "labels", "target", "class"}; }

bool is_class_name(const std::string& name) {
  const std::array kNames{"label", "labels", "class", "digit", "category"};
  return std::ranges::count(kNames, lowercase(name)) > 0;
}

bool is_target_name(const std::string& name) { return lowercase(name) == "target" || lowercase(name) == "y"; }

std::size_t column_asked_for(const Columns& columns, const std::string& name, const char* setting_name) {
  if (const auto column = columns.named(name); column && !name.empty()) return *column;
  if (name == "first") return 0;
  if (name == "last") {
    std::size_t last = columns.size() - 1;
    while (last > 0 && columns.is_empty(last) && columns.name(last).empty()) --last;
    return last;
  }
  const auto number = parse_number<std::size_t>(name);
  if (number && *number >= 1 && *number <= columns.size()) return *number - 1;
  throw InputError(fmt::format("{}: has no column '{}'; ", columns.csv().name(), name) +
                   setting(setting_name) +
                   fmt::format(" takes a name, first, last, or a number from 1 to {}", columns.size()));
}

Positions columns_asked_for(const Columns& columns, const std::string& names, const char* setting_name) {
  if (const auto whole = columns.named(names)) return {*whole};
  Positions positions;
  for (const std::string& name : split(names, ','))
    positions.push_back(column_asked_for(columns, name, setting_name));
  return positions;
}

}  // namespace nnladder
