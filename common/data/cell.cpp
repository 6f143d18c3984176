#include "common/data/cell.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kLongestNumber = 400;

bool strip_front(std::string_view& text, std::string_view what) {
  if (!text.starts_with(what)) return false;
  text = trim(text.substr(what.size()));
  return true;
}

bool strip_back(std::string_view& text, std::string_view what) {
  if (!text.ends_with(what)) return false;
  text = trim(text.substr(0, text.size() - what.size()));
  return true;
}

// Digits, in groups of three (or in India, two) after the first, with an optional fraction and exponent.
std::optional<double> read_with(std::string_view text, char decimal_mark) {
  const std::string marks{decimal_mark == '.' ? ',' : '.', ' ', '\''};
  std::size_t group = std::min(text.find_first_not_of(kDigits), text.size());
  std::string plain(text.substr(0, group));
  text.remove_prefix(group);
  if (!text.empty() && marks.find(text.front()) != std::string::npos) {
    if (group < 1 || group > 3 || plain.front() == '0') return std::nullopt;
    for (const char mark = text.front(); text.starts_with(mark); text.remove_prefix(1 + group)) {
      group = std::min(text.find_first_not_of(kDigits, 1), text.size()) - 1;
      if (group != 3 && (group != 2 || mark != ',')) return std::nullopt;
      plain += text.substr(1, group);
    }
    if (group != 3) return std::nullopt;
  }
  if (plain.empty() && !text.starts_with(decimal_mark)) return std::nullopt;
  if (text.starts_with(decimal_mark)) plain += '.';
  return parse_number<double>(plain.append(text.substr(text.starts_with(decimal_mark) ? 1 : 0)));
}

// Bare digits with at most one mark, as nearly all cells are. Nothing for any other form.
std::optional<NumberReadings> read_bare(std::string_view cell) {
  constexpr std::size_t kExactDigits = 15;  // which a double holds, so that one division rounds rightly
  const double sign = cell.starts_with('-') ? -1 : 1;
  if (sign < 0) cell.remove_prefix(1);
  std::size_t mark = 0;
  double digits = 0;
  double divisor = 1;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (cell[i] >= '0' && cell[i] <= '9') {
      digits = 10 * digits + (cell[i] - '0');
      divisor *= mark > 0 ? 10 : 1;
    } else if ((cell[i] == '.' || cell[i] == ',') && i > 0 && mark == 0) {
      mark = i;
    } else {
      return std::nullopt;
    }
  }
  if (cell.empty() || cell.size() > kExactDigits) return std::nullopt;
  if (mark == 0) return NumberReadings{sign * digits, sign * digits};
  const std::optional<double> whole =
      divisor == 1000 && mark <= 3 && cell.front() != '0' ? std::optional(sign * digits) : std::nullopt;
  const double fraction = sign * digits / divisor;
  return cell[mark] == '.' ? NumberReadings{fraction, whole} : NumberReadings{whole, fraction};
}

NumberReadings read_word(std::string_view cell) {
  constexpr std::size_t kLongest = 8;
  if (cell.size() < 3 || cell.size() > kLongest) return {};
  const std::string word = lowercase(cell);
  if (word == "inf"sv || word == "infinity"sv) return {INFINITY, INFINITY};
  if (word == "true"sv || word == "false"sv) return {word == "true"sv, word == "true"sv};
  return {};
}

NumberReadings read_decorated(std::string_view cell) {
  std::string spaced(cell);
  for (const std::string_view space : {"\u00a0"sv, "\u202f"sv}) {
    for (std::size_t at = 0; (at = spaced.find(space)) != std::string::npos;)
      spaced.erase(at, space.size() - 1)[at] = ' ';
  }
  std::string_view text = trim(spaced);
  const auto strip_minus = [&] { return strip_front(text, "-") || strip_front(text, "\u2212"); };
  bool negative =
      text.starts_with('(') && text.ends_with(')') && strip_front(text, "(") && strip_back(text, ")");
  negative = negative || strip_minus();
  if (!negative) strip_front(text, "+");
  for (const std::string_view currency : {"$"sv, "€"sv, "£"sv, "¥"sv, "₹"sv}) {
    if (strip_front(text, currency) || strip_back(text, currency)) break;
  }
  negative = negative || strip_minus() || strip_back(text, "-");
  const double divisor = (negative ? -1 : 1) * (strip_back(text, "%") ? 100 : 1);
  NumberReadings readings{read_with(text, '.'), read_with(text, ',')};
  for (std::optional<double>* reading : {&readings.with_point, &readings.with_comma}) {
    if (*reading) **reading /= divisor;
  }
  return readings;
}

}  // namespace

bool is_gap(std::string_view cell) {
  if (cell.size() == 1) return cell == "?" || cell == "-" || cell == ".";
  constexpr std::array kMarks{""sv,    "na"sv,   "n/a"sv,  "#n/a"sv, "nat"sv, "<na>"sv,
                              "nan"sv, "-nan"sv, "null"sv, "none"sv, "\\n"sv};
  constexpr std::array kErrors{"#DIV/0!"sv, "#VALUE!"sv, "#NUM!"sv, "#REF!"sv, "#NULL!"sv, "#NAME?"sv};
  return cell.size() <= 4 ? std::ranges::count(kMarks, lowercase(cell)) > 0
                          : cell.starts_with('#') && std::ranges::count(kErrors, cell) > 0;
}

NumberReadings read_number(std::string_view cell) {
  if (cell.empty() || cell.size() > kLongestNumber) return {};
  if (const std::optional<NumberReadings> bare = read_bare(cell)) return *bare;
  if (std::isalpha(static_cast<unsigned char>(cell.front())) != 0) return read_word(cell);
  if (const std::optional<double> plain = parse_number<double>(cell)) {
    if (std::isnan(*plain)) return {};
    const std::size_t point = cell.find('.');
    if (point == std::string_view::npos) return {plain, plain};
    if (cell.size() - point != 4) return {plain, std::nullopt};  // else the point may mark a thousand
  }
  return read_decorated(cell);
}

void CellCounts::add(std::string_view cell, std::size_t times) {
  const NumberReadings number = read_number(cell);
  if (!number) {
    (is_gap(cell) ? gaps : words) += times;
  } else if (!number.with_point || !number.with_comma) {
    (number.with_point ? point_only : comma_only) += times;
  } else if (cell.size() > 1 && cell.front() == '0' &&
             cell.find_first_not_of(kDigits) == std::string_view::npos) {
    padded += times;
  }
}

double NumberStyle::read(std::string_view cell, const CellCounts& column) const {
  const auto refuse = [&](const Message& problem) {
    throw InputError(fmt::format("'{}' ", cell.substr(0, 40)) + problem);
  };
  const NumberReadings readings = read_number(cell);
  if (!readings && is_gap(cell)) return NAN;
  if (!readings) refuse("is not a number");
  std::optional<DecimalMark> mark = asked;
  if (!mark && readings.with_point && readings.with_comma && readings.with_point != readings.with_comma) {
    const CellCounts& nearest = column.fractions() > 0 ? column : proof;
    if ((nearest.point_only > 0) != (nearest.comma_only > 0)) {
      mark = nearest.point_only > 0 ? DecimalMark::kPoint : DecimalMark::kComma;
    } else if (cell.find(usual == DecimalMark::kPoint ? '.' : ',') != std::string_view::npos) {
      mark = usual;
    } else {
      refuse("may have a decimal mark or a thousands mark; give " + setting("decimal") + " point or comma");
    }
  }
  if (!mark) return readings.either();
  const std::optional<double> value = mark == DecimalMark::kPoint ? readings.with_point : readings.with_comma;
  if (!value) refuse("does not have the mark that " + setting("decimal") + " names");
  return value.value_or(NAN);
}

}  // namespace nnladder
