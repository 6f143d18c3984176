// What one cell of a table can mean as a number, and how its neighbours settle a doubt.
#pragma once

#include <optional>
#include <string_view>

#include "common/data/overrides.hpp"

namespace nnladder {

// Empty, or a mark such as NA, ? or a spreadsheet's #DIV/0!. Among words, such a mark is a word too.
bool is_gap(std::string_view cell);

// The cell as a number under either decimal mark: "1,234" is 1234 or 1.234, but "1,234.5" has one reading. It
// may have thousands marks, a currency sign or a per cent sign, or be true or false.
struct NumberReadings {
  std::optional<double> with_point;
  std::optional<double> with_comma;

  explicit operator bool() const { return with_point || with_comma; }
  double either() const { return with_point.value_or(with_comma.value_or(0)); }
};

NumberReadings read_number(std::string_view cell);

inline bool is_word(std::string_view cell) { return !read_number(cell) && !is_gap(cell); }

// Counts of some cells, such as a column's.
struct CellCounts {
  std::size_t gaps = 0;
  std::size_t words = 0;
  std::size_t padded = 0;      // whole numbers with a leading zero
  std::size_t point_only = 0;  // numbers that prove a decimal mark
  std::size_t comma_only = 0;

  void add(std::string_view cell, std::size_t times = 1);
  std::size_t fractions() const { return point_only + comma_only; }
  bool are_codes() const { return padded > 0 && fractions() == 0; }
};

// What a whole table says of its numbers.
struct NumberStyle {
  std::optional<DecimalMark> asked{};
  CellCounts proof{};                       // from all its columns of numbers
  DecimalMark usual = DecimalMark::kPoint;  // with its separator

  // NaN for a gap. Where a cell has two readings, the rest of its column decides, or else the rest of the
  // table. Throws InputError, which starts with the cell, if it is no number or the doubt remains.
  double read(std::string_view cell, const CellCounts& column) const;
};

// -1 unless the cell is 0 to 255, written plainly.
inline int small_number(std::string_view cell) {
  if (cell.empty() || cell.size() > 3 || (cell.size() > 1 && cell.front() == '0')) return -1;
  int value = 0;
  for (const char digit : cell) {
    if (digit < '0' || digit > '9') return -1;
    value = 10 * value + (digit - '0');
  }
  return value <= 255 ? value : -1;
}

}  // namespace nnladder
