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

std::vector<std::size_t> Column::word_counts() const {
  std::vector<std::size_t> counts(words.size());
  for (const std::int32_t code : codes) {
    if (code >= 0) ++counts[code];
  }
  return counts;
}

std::string title_of(const std::string& name, int position) {
  return name.empty() ? std::to_string(position + 1) : name;
}

Column select(const Column& column, std::span<const int> rows) {
  const auto cells_of = [&]<class T>(const std::vector<T>& all) {
    std::vector<T> cells(all.empty() ? 0 : rows.size());
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = all[rows[i]];
    return cells;
  };
  return {column.name,  column.position, cells_of(column.numbers), cells_of(column.codes),
          column.words, column.is_date,  column.is_declared,       column.notation};
}

Table select(const Table& table, int target_width, std::span<const int> rows) {
  Table part{{},
             select_rows(table.targets, target_width, rows),
             table.file_width,
             table.label_positions,
             table.number_style,
             table.date_order};
  for (const Column& column : table.columns) part.columns.push_back(select(column, rows));
  return part;
}

}  // namespace nnladder
