// What one cell of a table can mean.
#pragma once

#include <optional>
#include <string_view>

namespace nnladder {

// Empty, or a mark such as NA, NaN or ?.
bool is_gap(std::string_view cell);

// The cell as a number under either decimal mark: "1,234" is 1234 or 1.234, but "1,234.5" has one reading. It
// may have thousands marks, a currency sign or a per cent sign, or be true or false.
struct NumberReadings {
  std::optional<double> with_point;
  std::optional<double> with_comma;

  explicit operator bool() const { return with_point || with_comma; }
};

NumberReadings read_number(std::string_view cell);

inline bool is_word(std::string_view cell) { return !read_number(cell) && !is_gap(cell); }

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
