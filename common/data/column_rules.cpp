#include "common/data/column_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/data/column_kinds.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kFewestIdentified = 8;  // rows; fewer may well differ by chance

std::size_t count_repeats(std::vector<double>& values) {
  if (!std::ranges::is_sorted(values)) std::ranges::sort(values);
  return values.end() - std::unique(values.begin(), values.end());
}

// Of whole numbers from `low` to `low + range - 1`. It stops counting beyond `most`.
std::size_t count_repeats(const std::vector<double>& values, double low, double range, double most) {
  std::vector<bool> is_seen(static_cast<std::size_t>(range));
  std::size_t repeats = 0;
  for (std::size_t i = 0; i < values.size() && static_cast<double>(repeats) <= most; ++i) {
    auto seen = is_seen[static_cast<std::size_t>(values[i] - low)];
    repeats += static_cast<std::size_t>(seen);
    seen = true;
  }
  return repeats;
}

bool is_list_of_numbers(const std::string& word) {
  return word.find_first_not_of("0123456789.,;+-eE []\t\r\n") == std::string_view::npos &&
         std::ranges::count_if(word, [](char c) { return c == ' ' || c == ',' || c == ';' || c == '\t'; }) >=
             4;
}

void refuse_lists(const Column& column, const Dataset& data) {
  if (2 * std::ranges::count_if(column.words, is_list_of_numbers) <= std::ssize(column.words)) return;
  throw InputError(
      fmt::format("{}column {} holds several numbers in each cell; give each number a column of its "
                  "own, or leave it out",
                  data.where(), title_of(column.name, column.position)) +
      (data.source.empty() ? Message() : " with " + setting("drop")));
}

// With the setting that keeps it.
std::optional<Message> why_useless(const Column& column) {
  const std::size_t filled = column.rows() - column.missing();
  if (filled == 0) return "is empty";
  if (column.is_declared || !column.is_text()) return std::nullopt;
  const std::size_t distinct = column.distinct();
  if (distinct == 1 && filled == column.rows() && filled > 2) return "is the same in every row";
  if ((distinct > kFewClasses && 2 * distinct > filled) ||
      (distinct == column.rows() && filled >= kFewestIdentified)) {
    if (std::ranges::none_of(column.words, is_word))
      return "holds codes that hardly repeat (" + setting("numeric") + " or " + setting("categorical") +
             " keeps it)";
    return "holds names or free text (" + setting("categorical") + " keeps it)";
  }
  return std::nullopt;
}

}  // namespace

Declarations::Declarations(const Overrides& overrides, const ColumnNames& names)
    : categorical(names.asked_for(overrides.categorical, "categorical")),
      numeric(names.asked_for(overrides.numeric, "numeric")) {
  const auto both = std::ranges::find_first_of(categorical, numeric);
  if (both == categorical.end()) return;
  throw InputError(setting("categorical") + " and " + setting("numeric") + " both name column " +
                   title_of(names.all()[*both], static_cast<int>(*both)));
}

void settle_kinds(Dataset& data, const Declarations& declared, Notes& notes) {
  for (Column& column : data.table.columns) {
    if (contains(declared.categorical, column.position)) {
      read_as_text(column);
      column.is_declared = true;
    } else if (contains(declared.numeric, column.position)) {
      read_as_numbers(column, {}, data, notes);
      column.is_declared = true;
    } else {
      infer_kind(column, data, notes);
    }
  }
}

std::vector<Column> leave_out_useless_columns(Dataset& data, std::size_t needed, Positions spared,
                                              Notes& notes) {
  std::ranges::sort(spared);
  std::size_t useful = 0;
  for (const Column& column : data.table.columns) {
    if (!column.is_declared) refuse_lists(column, data);
    useful += static_cast<std::size_t>(!why_useless(column));
  }
  std::vector<Column> useless;
  for (Column& column : std::exchange(data.table.columns, {})) {
    const bool is_spared = std::ranges::binary_search(spared, static_cast<std::size_t>(column.position));
    std::optional<Message> reason = is_spared ? std::nullopt : why_useless(column);
    if (!is_spared && !reason && useful > needed && identity_of(column) >= Identity::kCrowded) {
      reason = "only numbers the rows (" + setting("numeric") + " keeps it)";
      --useful;
    }
    if (reason) {
      data.dropped.push_back(title_of(column.name, column.position));
      notes.push_back(fmt::format("{}leaving out column {}, which ", data.where(), data.dropped.back()) +
                      *reason);
    }
    (reason ? useless : data.table.columns).push_back(std::move(column));
  }
  return useless;
}

Identity identity_of(std::size_t rows, const std::function<double(std::size_t)>& value) {
  constexpr std::size_t kGlance = 64;    // rows, after which most columns are known not to be one
  constexpr double kOneRepeatIn = 20;    // rows, since some may be copies
  constexpr double kWidestSpacing = 16;  // between an identifier's values, on average
  constexpr double kManyRepeats = 20;
  std::vector<double> values;
  for (std::size_t row = 0; row < rows; ++row) {
    const double cell = value(row);
    if (std::isnan(cell)) continue;
    if (cell != std::floor(cell) || std::isinf(cell)) return Identity::kNone;
    values.push_back(cell);
    if (values.size() != kGlance) continue;
    if (std::vector<double> glance = values; count_repeats(glance) > kGlance / 4) return Identity::kNone;
  }
  if (values.size() < kFewestIdentified || 2 * values.size() < rows) return Identity::kNone;
  const auto count = static_cast<double>(values.size());
  const auto [low, high] = std::ranges::minmax(values);
  const double range = high - low + 1;
  std::size_t repeats = 0;
  if (range <= kWidestSpacing * count) {
    const double by_chance = count * count / (2 * range);  // as with birthdays
    const double allowed = std::min(count / kOneRepeatIn, by_chance / 10);
    repeats = count_repeats(values, low, range, allowed);
    if (repeats == 0 && range == count) return Identity::kConsecutive;
    if (by_chance >= kManyRepeats && static_cast<double>(repeats) <= allowed) return Identity::kCrowded;
  } else {
    constexpr std::ptrdiff_t kLook = 4096;  // values, to spare sorting them all
    std::vector<double> first(values.begin(), values.begin() + std::min(kLook, std::ssize(values)));
    repeats = count_repeats(first) > 0 ? 1 : count_repeats(values);
  }
  return repeats == 0 && count >= 2 * kManyRepeats ? Identity::kDistinct : Identity::kNone;
}

Identity identity_of(const Column& column) {
  if (column.is_date || column.is_declared) return Identity::kNone;
  return identity_of(column.numbers.size(), [&](std::size_t row) { return column.numbers[row]; });
}

}  // namespace nnladder
