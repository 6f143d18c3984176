#include "common/data/cell.hpp"

#include <algorithm>
#include <array>
#include <cmath>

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
  negative = negative || strip_minus();
  const double divisor = (negative ? -1 : 1) * (strip_back(text, "%") ? 100 : 1);
  NumberReadings readings{read_with(text, '.'), read_with(text, ',')};
  for (std::optional<double>* reading : {&readings.with_point, &readings.with_comma}) {
    if (*reading) **reading /= divisor;
  }
  return readings;
}

}  // namespace

bool is_gap(std::string_view cell) {
  constexpr std::array kMarks{""sv,     "?"sv,   "-"sv,    "."sv,    "na"sv,   "n/a"sv, "#n/a"sv,
                              "<na>"sv, "nan"sv, "-nan"sv, "null"sv, "none"sv, "\\n"sv};
  return cell.size() <= 4 && std::ranges::find(kMarks, lowercase(cell)) != kMarks.end();
}

NumberReadings read_number(std::string_view cell) {
  if (cell.empty() || cell.size() > kLongestNumber) return {};
  if (const std::optional<double> plain = parse_number<double>(cell)) {
    if (std::isnan(*plain)) return {};
    const std::size_t point = cell.find('.');
    if (point == std::string_view::npos) return {plain, plain};
    if (cell.size() - point != 4) return {plain, std::nullopt};  // else the point may mark a thousand
  }
  if (cell.find_first_of(kDigits) != std::string_view::npos) return read_decorated(cell);
  const std::string word = lowercase(cell);
  if (word != "true" && word != "false") return {};
  return {word == "true", word == "true"};
}

}  // namespace nnladder
