// Dates and times as seconds since 1970 in UTC, and where those fall in the calendar.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace nnladder {

// A cell as a date, perhaps with a time and an offset from UTC, under each DateOrder. "2020-02-01" and
// "1 Feb 2020" read the same under all three, "13/02/2020" only day first, and "01/02/2020" in two ways.
using DateReadings = std::array<std::optional<double>, 3>;
DateReadings read_date(const std::string& cell);

// A number such as 20200213, of the years 1900 to 2099.
std::optional<double> read_date_digits(double number);

// A time of day, such as "1:45 PM", or a duration, such as "2 days 03:00:00", in seconds.
std::optional<double> read_time(const std::string& cell);

std::string describe_date(double seconds);  // "2020-02-01", or "2020-02-01 13:45:00"

// The hour of the day, the day of the week from Monday, and the month of the year, each from 0.
using CalendarPlace = std::array<int, 3>;
constexpr CalendarPlace kCalendarSizes{24, 7, 12};
constexpr std::array<double, 3> kCalendarPeriods{86400, 7 * 86400, 365 * 86400};
CalendarPlace calendar_place(double seconds);

}  // namespace nnladder
