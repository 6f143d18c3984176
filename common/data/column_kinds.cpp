#include "common/data/column_kinds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <utility>

#include "common/data/dates.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kOneStrayIn = 10;  // cells; any more are no mistakes

std::string title_for(const Column& column) { return title_of(column.name, column.position); }

[[noreturn]] void refuse_cell(const Column& column, std::ptrdiff_t row, const Dataset& origin,
                              const Message& problem) {
  throw InputError(fmt::format("{}, column {}{}: ", origin.place_of(static_cast<int>(row)),
                               column.position + 1, column.name.empty() ? "" : " (" + column.name + ")") +
                   problem);
}

std::string_view without_unit(std::string_view word, const std::string& unit) {
  return word.ends_with(unit) && word != unit ? trim(word.substr(0, word.size() - unit.size())) : word;
}

// A column of text, which is read a distinct word at a time.
class WordReader {
 public:
  // `advice` follows a complaint of a cell.
  WordReader(Column& column, const Dataset& origin, Message advice, Notes& notes)
      : column_(column),
        origin_(origin),
        advice_(std::move(advice)),
        notes_(notes),
        uses_(column.word_counts()) {}

  CellCounts counts(const std::string& unit = "") const {
    CellCounts counts{.gaps = column_.missing()};
    for (std::size_t i = 0; i < uses_.size(); ++i) counts.add(without_unit(column_.words[i], unit), uses_[i]);
    return counts;
  }

  // The letters that the first number has behind it.
  std::string first_unit() const {
    const auto first = std::ranges::find_if_not(column_.words, is_gap);
    const std::size_t digit =
        first == column_.words.end() ? std::string::npos : first->find_last_of("0123456789");
    return digit == std::string::npos ? "" : std::string(trim(std::string_view(*first).substr(digit + 1)));
  }

  void take_numbers(const std::string& unit) {
    const CellCounts own = counts(unit);
    take([&](std::size_t i) {
      try {
        return origin_.table.number_style.read(without_unit(column_.words[i], unit), own);
      } catch (const InputError& error) {
        refuse(i,
               is_word(without_unit(column_.words[i], unit)) ? error.message() + advice_ : error.message());
      }
    });
    column_.notation.unit = unit;
  }

  // These do nothing, and return false, unless the column is of that kind.
  bool take_times() {
    const auto times = read_nearly_all(read_time, [](const auto& time) { return time.has_value(); }, "time");
    if (!times.empty()) take([&](std::size_t i) { return times[i].value_or(NAN); });
    return !times.empty();
  }

  bool take_dates(std::optional<DateOrder> known) {
    const std::vector<DateReadings> dates = read_nearly_all(read_date, is_some_date, "date");
    if (dates.empty()) return false;
    const std::optional<DateOrder> order = order_of(dates, known);
    const auto reading = static_cast<std::size_t>(order.value_or(DateOrder::kDayFirst));
    take([&](std::size_t i) {
      if (is_some_date(dates[i]) && !dates[i].at(reading)) {
        refuse(i, quoted(i) +
                      fmt::format(" is no date in the order {}; correct it, or give ",
                                  names_of(DateOrder()).at(reading)) +
                      setting("date_order"));
      }
      return dates[i].at(reading).value_or(NAN);
    });
    column_.is_date = true;
    column_.notation.date_order = order;
    return true;
  }

 private:
  static bool is_some_date(const DateReadings& date) { return date[0] || date[1] || date[2]; }

  std::string quoted(std::size_t word) const {
    return fmt::format("'{}'", column_.words[word].substr(0, 40));
  }

  [[noreturn]] void refuse(std::size_t word, const Message& problem) const {
    refuse_cell(column_, std::ranges::find(column_.codes, word) - column_.codes.begin(), origin_, problem);
  }

  template <class ValueOf>
  void take(const ValueOf& value_of) {
    std::vector<double> values(uses_.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = uses_[i] > 0 ? value_of(i) : NAN;
    column_.numbers.reserve(column_.codes.size());
    for (const std::int32_t code : std::exchange(column_.codes, {}))
      column_.numbers.push_back(code < 0 ? NAN : values[code]);
    column_.words = std::vector<std::string>();
  }

  // Each word's reading; or nothing, as soon as too many have none.
  template <class Reading, class IsRead>
  std::vector<Reading> read_nearly_all(Reading (*read)(const std::string&), const IsRead& is_read,
                                       const char* kind) const {
    std::vector<Reading> readings;
    std::size_t good = 0;
    std::size_t strays = 0;
    std::size_t first_stray = 0;
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      if (is_read(readings.emplace_back(read(column_.words[i])))) {
        good += uses_[i];
      } else if (!is_gap(column_.words[i])) {
        if (strays == 0) first_stray = i;
        strays += uses_[i];
        if (kOneStrayIn * strays > column_.rows()) return {};
      }
    }
    if (good == 0 || kOneStrayIn * strays > good + strays) return {};
    if (strays > 0) refuse(first_stray, fmt::format("{} is not a {}", quoted(first_stray), kind) + advice_);
    return readings;
  }

  // Unset if it makes no difference. A year of two digits comes first only where it cannot come last.
  std::optional<DateOrder> order_of(const std::vector<DateReadings>& dates,
                                    std::optional<DateOrder> known) const {
    const auto doubt =
        std::ranges::find_if(dates, [](auto& date) { return date[0] != date[1] || date[0] != date[2]; });
    if (doubt == dates.end()) return std::nullopt;
    if (origin_.table.date_order) return origin_.table.date_order;
    std::array<std::ptrdiff_t, 3> fits{};
    for (std::size_t order = 0; order < fits.size(); ++order)
      fits.at(order) =
          std::ranges::count_if(dates, [&](const auto& date) { return date.at(order).has_value(); });
    const auto best = std::ranges::max_element(fits);
    const auto swappable = std::ranges::find_if(dates, [](const auto& date) { return date[0] != date[1]; });
    const bool is_either = fits[0] == *best && fits[1] == *best;
    if (is_either && swappable == dates.end()) return known;
    if (is_either && !known) {
      const std::size_t word = swappable - dates.begin();
      refuse(word, quoted(word) +
                       " may have its day or its month first, as may every date in the column; give " +
                       setting("date_order") + " dmy or mdy");
    }
    const bool is_as_known = known && fits.at(static_cast<std::size_t>(*known)) == *best;
    if (is_as_known && !is_either) return known;
    const DateOrder order = is_as_known ? *known : static_cast<DateOrder>(best - fits.begin());
    notes_.push_back(fmt::format("{}reading the dates in column {} in the order {}{} (", origin_.where(),
                                 title_for(column_), names_of(order).at(static_cast<std::size_t>(order)),
                                 is_as_known ? ", as in training" : "") +
                     setting("date_order") + ")");
    return order;
  }

  Column& column_;
  const Dataset& origin_;
  Message advice_;
  Notes& notes_;
  std::vector<std::size_t> uses_;
};

// Nothing can be learned from an infinity, which is usually a division by zero.
void empty_infinite_cells(Column& column, const Dataset& origin, Notes& notes) {
  std::size_t count = 0;
  int first = 0;
  for (double& value : column.numbers) {
    if (!(std::abs(value) > std::numeric_limits<float>::max())) continue;
    const std::ptrdiff_t row = &value - column.numbers.data();
    if (!std::isinf(value))
      refuse_cell(column, row, origin, fmt::format("{} is not a finite 32-bit number", value));
    if (count++ == 0) first = static_cast<int>(row);
    value = NAN;
  }
  if (count == 0) return;
  notes.emplace_back(fmt::format("column {} is infinite in {} of {} rows, which count as gaps there ({})",
                                 title_for(column), count, column.rows(), origin.place_of(first)));
}

void take_digits_as_dates(Column& column) {
  for (double& value : column.numbers) value = read_date_digits(value).value_or(NAN);
  column.is_date = true;
}

bool are_date_digits(const Column& column) {
  return !column.is_date && !column.is_text() && std::ranges::all_of(column.numbers, [](double value) {
    return std::isnan(value) || read_date_digits(value);
  });
}

void infer_from_words(Column& column, const Dataset& origin, Notes& notes) {
  WordReader reader(column, origin,
                    ", as the column's other cells are; correct it, empty it, or give the column to " +
                        (origin.source.empty() ? Message() : setting("drop") + " or ") +
                        setting("categorical"),
                    notes);
  if (reader.take_dates(std::nullopt) || reader.take_times()) return;
  const auto say = [&](const std::string& how) {
    notes.push_back(fmt::format("{}reading the text in column {} as numbers{} (", origin.where(),
                                title_for(column), how) +
                    setting("categorical") + ")");
  };
  const CellCounts counts = reader.counts();
  if (counts.gaps == column.rows() && column.words.size() < 2) return reader.take_numbers("");
  if (counts.gaps == column.rows() || counts.are_codes()) return;  // None and NA may be all the categories
  const bool are_few = column.words.size() <= kFewClasses;
  if (!are_categories(counts, column.rows())) {
    // Such as 1, 2, 3 and a rare 4+. Or they are all numbers, and it was the caller who typed them as text.
    if (are_few && counts.words != 1) return;
    reader.take_numbers("");
    return say("");
  }
  if (const std::string unit = reader.first_unit();
      !are_few && !unit.empty() && reader.counts(unit).words == 0) {
    reader.take_numbers(unit);
    say(fmt::format(" in '{}'", unit));
  }
}

}  // namespace

bool are_categories(const CellCounts& counts, std::size_t rows) {
  const std::size_t numbers = rows - counts.gaps - counts.words;
  if (counts.words == 0 || counts.words > numbers) return counts.words > 0;
  const bool are_measured = 2 * counts.fractions() > numbers;
  return counts.words > 1 && kOneStrayIn * counts.words > numbers + counts.words && !are_measured;
}

bool spells_dates_in_digits(const Column& column) {
  if (column.is_declared || !are_date_digits(column)) return false;
  const auto month_of = [](double value) { return std::floor(value / 100); };
  const auto first = std::ranges::find_if(column.numbers, [](double value) { return !std::isnan(value); });
  return std::any_of(first, column.numbers.end(),
                     [&](double value) { return std::abs(month_of(value) - month_of(*first)) > 0; });
}

void infer_kind(Column& column, const Dataset& origin, Notes& notes) {
  if (column.is_text() && !column.is_declared) infer_from_words(column, origin, notes);
  if (spells_dates_in_digits(column)) {
    take_digits_as_dates(column);
    notes.push_back(fmt::format("{}reading the numbers in column {} as dates, in the form YYYYMMDD (",
                                origin.where(), title_for(column)) +
                    setting("numeric") + ")");
  }
  empty_infinite_cells(column, origin, notes);
}

void read_as_numbers(Column& column, const Notation& known, const Dataset& origin, Notes& notes) {
  if (column.is_text()) {
    WordReader reader(column, origin, ", and the model takes no text there", notes);
    if (!reader.take_dates(known.date_order) && !reader.take_times()) reader.take_numbers(known.unit);
  }
  empty_infinite_cells(column, origin, notes);
}

void read_as_dates(Column& column, const Notation& known, const Dataset& origin, Notes& notes) {
  read_as_numbers(column, known, origin, notes);
  if (are_date_digits(column)) take_digits_as_dates(column);
}

void read_as_text(Column& column) {
  std::unordered_map<double, std::int32_t> places;
  for (const double value : std::exchange(column.numbers, {})) {
    column.codes.push_back(std::isnan(value) ? -1 : places.try_emplace(value, places.size()).first->second);
    if (places.size() > column.words.size())
      column.words.push_back(column.is_date ? describe_date(value) : fmt::to_string(value));
  }
  column.is_date = false;
}

}  // namespace nnladder
