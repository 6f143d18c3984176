#include "common/data/table.hpp"

#include <algorithm>
#include <cmath>

namespace nnladder {

std::size_t Column::missing() const {
  return std::ranges::count(codes, -1) +
         std::ranges::count_if(numbers, [](double value) { return std::isnan(value); });
}

std::size_t Column::distinct() const {
  if (is_text()) return words.size();
  std::vector<double> values = numbers;
  std::erase_if(values, [](double value) { return std::isnan(value); });
  std::ranges::sort(values);
  return std::unique(values.begin(), values.end()) - values.begin();
}

bool Column::is_free_text() const {
  return words.size() > kFewClasses && 2 * words.size() > codes.size() - missing();
}

std::string title_of(const std::string& name, int position) {
  return name.empty() ? std::to_string(position + 1) : name;
}

Table select(const Table& table, int target_width, std::span<const int> rows) {
  Table part{{}, select_rows(table.targets, target_width, rows), table.file_width, table.label_positions};
  for (const Column& column : table.columns) {
    part.columns.push_back({column.name, column.position, select_rows(column.numbers, 1, rows),
                            select_rows(column.codes, 1, rows), column.words});
  }
  return part;
}

}  // namespace nnladder
