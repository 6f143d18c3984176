#include "common/data/dates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <clocale>
#include <cmath>
#include <cstring>
#include <ctime>

#include "common/data/overrides.hpp"

namespace nnladder {
namespace {

constexpr double kDay = 86400;

struct DateLayout {
  const char* format;                // strptime's
  std::optional<DateOrder> order{};  // unset: there is no doubt
  std::ptrdiff_t length = 0;         // if set, of the text; it keeps a version such as 1.2.10 out
};

constexpr std::array<DateLayout, 27> kDateLayouts{{
    {"%Y-%m-%d"},
    {"%Y/%m/%d"},
    {"%Y.%m.%d"},
    {"%d/%m/%Y", DateOrder::kDayFirst},
    {"%m/%d/%Y", DateOrder::kMonthFirst},
    {"%d.%m.%Y", DateOrder::kDayFirst},
    {"%m.%d.%Y", DateOrder::kMonthFirst},
    {"%d-%m-%Y", DateOrder::kDayFirst},
    {"%m-%d-%Y", DateOrder::kMonthFirst},
    {"%d/%m/%y", DateOrder::kDayFirst},
    {"%m/%d/%y", DateOrder::kMonthFirst},
    {"%y/%m/%d", DateOrder::kYearFirst, 8},
    {"%d.%m.%y", DateOrder::kDayFirst, 8},
    {"%d-%m-%y", DateOrder::kDayFirst, 8},
    {"%m-%d-%y", DateOrder::kMonthFirst, 8},
    {"%y-%m-%d", DateOrder::kYearFirst, 8},
    {"%d %b %Y"},
    {"%d-%b-%Y"},
    {"%d-%b-%y"},
    {"%d %b %y"},
    {"%b %d, %Y"},
    {"%b %d %Y"},
    {"%a, %d %b %Y"},
    {"%a, %b %d, %Y"},
    {"%a %b %d %H:%M:%S %Y"},
    {"%b %Y"},
    {"%Y-%m", std::nullopt, 7},
}};

// The abbreviations that mean one thing, or that mail's RFC 822 has, with their hours east of UTC.
constexpr std::array<std::pair<const char*, int>, 15> kZones{{{" UTC", 0},
                                                              {" GMT", 0},
                                                              {" EST", -5},
                                                              {" EDT", -4},
                                                              {" CST", -6},
                                                              {" CDT", -5},
                                                              {" MST", -7},
                                                              {" MDT", -6},
                                                              {" PST", -8},
                                                              {" PDT", -7},
                                                              {" CET", 1},
                                                              {" CEST", 2},
                                                              {" EET", 2},
                                                              {" EEST", 3},
                                                              {" JST", 9}}};

// strptime in English, whatever locale the program has set. Moves `text` on if it matches.
bool take(const char*& text, const char* format, std::tm& fields) {
  static const locale_t kEnglish = newlocale(LC_ALL_MASK, "C", nullptr);
  const char* rest = strptime_l(text, format, &fields, kEnglish);
  if (rest != nullptr) text = rest;
  return rest != nullptr;
}

double seconds_in_day(const std::tm& fields) {
  return 3600 * fields.tm_hour + 60 * fields.tm_min + fields.tm_sec - fields.tm_gmtoff;
}

std::optional<double> midnight_of(const std::chrono::year_month_day& day) {
  return day.ok() ? std::optional(kDay * std::chrono::sys_days(day).time_since_epoch().count())
                  : std::nullopt;
}

// All of "13:45", "01:45:30.25 PM" or "13:45:30+02:00", as seconds from midnight in UTC.
std::optional<double> read_clock(const char* text) {
  std::tm fields{};
  if (!take(text, "%H:%M", fields) || text[-3] != ':') return std::nullopt;
  double fraction = 0;
  if (take(text, ":%S", fields) && *text == '.')
    text = std::from_chars(text, text + std::strlen(text), fraction).ptr;
  if (const char* half = text; *text != '\0' && take(text, " %p", fields))
    fields.tm_hour = fields.tm_hour % 12 + (std::strpbrk(half, "pP") != nullptr ? 12 : 0);
  const bool has_offset = *text != '\0' && take(text, " %z", fields);
  for (const auto& [zone, hours] : kZones) {
    if (*text != '\0' && take(text, zone, fields) && !has_offset) fields.tm_gmtoff = 3600 * hours;
  }
  if (*text != '\0') take(text, " %z", fields);  // as in GMT+0100
  if (*text != '\0' || fraction >= 1) return std::nullopt;
  return seconds_in_day(fields) + fraction;
}

std::optional<double> read_as(const DateLayout& layout, const char* const cell) {
  std::tm fields{};
  fields.tm_mday = 1;
  const char* text = cell;
  if (!take(text, layout.format, fields) || (layout.length > 0 && text - cell != layout.length))
    return std::nullopt;
  const std::chrono::year_month_day day =
      std::chrono::year(1900 + fields.tm_year) / (fields.tm_mon + 1) / fields.tm_mday;
  constexpr std::chrono::year kFirstOfFourDigits(1000);
  const bool has_short_year = std::string_view(layout.format).ends_with("%y") && std::isdigit(text[-2]) == 0;
  const std::optional<double> midnight = midnight_of(day);
  if (!midnight || day.year() < kFirstOfFourDigits || has_short_year) return std::nullopt;
  if (*text == '\0') return *midnight + seconds_in_day(fields);
  const std::size_t between = std::strspn(text, "T, ");
  const std::optional<double> clock = between > 0 ? read_clock(text + between) : std::nullopt;
  return clock ? std::optional(*midnight + *clock) : std::nullopt;
}

// Within the years that std::chrono has.
std::chrono::sys_seconds moment_of(double seconds) {
  constexpr double kFarthest = 9e11;
  return std::chrono::sys_seconds(std::chrono::seconds(
      static_cast<std::int64_t>(std::floor(std::clamp(seconds, -kFarthest, kFarthest)))));
}

}  // namespace

DateReadings read_date(const std::string& cell) {
  DateReadings readings;
  if (cell.size() < 6 || cell.find_first_of("-/. ") == std::string::npos ||
      cell.find_first_of("0123456789") == std::string::npos)
    return readings;
  for (const DateLayout& layout : kDateLayouts) {
    const std::optional<double> seconds = read_as(layout, cell.c_str());
    if (seconds && !layout.order) return {seconds, seconds, seconds};
    if (seconds) readings.at(static_cast<std::size_t>(*layout.order)) = seconds;
  }
  return readings;
}

std::optional<double> read_date_digits(double number) {
  if (!(number > 1900'00'00 && number < 2100'00'00) || number != std::floor(number)) return std::nullopt;
  const auto digits = static_cast<int>(number);
  return midnight_of(std::chrono::year(digits / 10000) / (digits / 100 % 100) / (digits % 100));
}

std::optional<double> read_time(const std::string& cell) {
  // pandas writes minus an hour as "-1 days +23:00:00".
  std::int64_t days = 0;
  const char* rest = std::from_chars(cell.data(), cell.data() + cell.size(), days).ptr;
  if (rest == cell.data() || !std::string_view(rest).starts_with(" day")) return read_clock(cell.c_str());
  rest += std::strlen(" day");
  rest += std::strspn(rest, "s, +");
  const std::optional<double> clock = *rest == '\0' ? 0 : read_clock(rest);
  return clock ? std::optional(kDay * static_cast<double>(days) + *clock) : std::nullopt;
}

std::string describe_date(double seconds) {
  const auto midnight = std::chrono::floor<std::chrono::days>(moment_of(seconds));
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss time(moment_of(seconds) - midnight);
  std::string text =
      fmt::format("{}-{:02}-{:02}", int{date.year()}, unsigned{date.month()}, unsigned{date.day()});
  if (moment_of(seconds) == midnight) return text;
  return fmt::format("{} {:02}:{:02}:{:02}", text, time.hours().count(), time.minutes().count(),
                     time.seconds().count());
}

CalendarPlace calendar_place(double seconds) {
  const auto midnight = std::chrono::floor<std::chrono::days>(moment_of(seconds));
  return {static_cast<int>((moment_of(seconds) - midnight) / std::chrono::hours(1)),
          static_cast<int>(std::chrono::weekday(midnight).iso_encoding()) - 1,
          static_cast<int>(unsigned{std::chrono::year_month_day(midnight).month()}) - 1};
}

}  // namespace nnladder
