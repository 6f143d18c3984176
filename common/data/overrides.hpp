// What a user can say about data, in place of what would be inferred from it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nnladder {

enum class DecimalMark : std::uint8_t { kPoint, kComma };
enum class DateOrder : std::uint8_t { kDayFirst, kMonthFirst, kYearFirst };

constexpr std::array<std::string_view, 2> names_of(DecimalMark /*any*/) { return {"point", "comma"}; }
constexpr std::array<std::string_view, 3> names_of(DateOrder /*any*/) { return {"dmy", "mdy", "ymd"}; }

struct PictureSize {
  int height = 0;
  int width = 0;
};

struct Overrides {
  std::vector<std::string> categorical{};  // columns, named as for a label
  std::vector<std::string> numeric{};      // likewise; they are never taken for codes or identifiers
  std::optional<DecimalMark> decimal{};
  std::optional<DateOrder> date_order{};

  std::optional<char> separator{};  // a space stands for any run of spaces and tabs
  std::optional<bool> header{};
  std::string encoding{};
  std::optional<PictureSize> size{};

  bool declares_columns() const { return !categorical.empty() || !numeric.empty(); }
};

// These throw InputError.
char parse_separator(const std::string& text);    // one character, "tab" or "space"
PictureSize parse_size(const std::string& text);  // "32x48"

}  // namespace nnladder
