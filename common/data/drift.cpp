#include "common/data/drift.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/data/dates.hpp"
#include "common/data/moments.hpp"
#include "common/data/table_encoder.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr int kEnoughRows = 10;  // to judge a column as a whole

using Findings = std::vector<std::string>;

// Counts one column's cells by how they lie to the training rows'.
struct Tally {
  explicit Tally(const ColumnSummary& seen)
      : low(seen.low), high(seen.high), width(seen.high - seen.low), small(seen.typical / 10) {}

  bool is_outside(double value) const { return value < low || value > high; }
  bool is_far(double value) const { return value < low - width || value > high + width; }
  void add(double value) {
    gaps += static_cast<int>(std::isnan(value));
    outside += static_cast<int>(is_outside(value));
    far += static_cast<int>(is_far(value));
    largest = std::max(largest, std::abs(value));
  }

  double low, high, width, small;
  int gaps = 0;
  int outside = 0;
  int far = 0;
  double largest = 0;
};

class Comparer {
 public:
  Comparer(const Dataset& data, const Schema& schema) : data_(data), schema_(schema) {}

  Findings of_text(std::size_t c) const {
    const Column& column = data_.table.columns[c];
    const std::vector<int> categories = categories_for(column, schema_.columns[c]);
    const auto category = [&](std::int32_t code) { return categories[code + 1]; };
    Findings findings;
    if (const auto count = std::ranges::count(column.codes, kUnknownCategory, category); count > 0) {
      const auto first = std::ranges::find(column.codes, kUnknownCategory, category);
      findings.push_back(fmt::format(
          "{} of {} rows have a category that the model does not know, such as '{}' ({})", count, data_.count,
          column.words[*first].substr(0, 40), data_.place_of(first - column.codes.begin())));
    }
    add_gaps(
        c, std::ranges::count(column.codes, kGapCategory, category),
        [&](int row) { return category(column.codes[row]) == kGapCategory; }, findings);
    return findings;
  }

  // `value(row)` is its cell, and `input` its first input.
  template <class Value>
  Findings of_numbers(std::size_t c, std::size_t input, const Tally& tally, const Value& value) const {
    const bool is_date = !schema_.columns.empty() && schema_.columns[c].is_date;
    const auto spell = [&](double number) {
      return is_date ? describe_date(number)
                     : fmt::format(fmt::runtime(std::abs(number) < 1e5 ? "{:.5g}" : "{:.12g}"), number);
    };
    Findings findings;
    const auto add = [&](int count, const char* how, const auto& is_example) {
      const int row = first_row([&](int i) { return is_example(value(i)); });
      findings.push_back(fmt::format("{} of {} values {}, such as {} ({}), where training had a mean of {}",
                                     count, data_.count, how, spell(value(row)), data_.place_of(row),
                                     spell(schema_.features.means[input])));
    };
    const auto is_outside = [&](double number) { return tally.is_outside(number); };
    const int filled = data_.count - tally.gaps;
    const bool is_judged_whole = filled >= kEnoughRows && !is_date;  // new dates are usually later ones
    if (tally.width == 0 && tally.outside > 0) {
      add(tally.outside, "are ignored, since the column never varied in training", is_outside);
    } else if (is_judged_whole && 2 * tally.outside > filled) {
      add(tally.outside, "lie outside the training range, as other units would", is_outside);
    } else if (tally.far > 0) {
      add(tally.far, "lie far outside the training range",
          [&](double number) { return tally.is_far(number); });
    } else if (is_judged_whole && tally.largest > 0 && tally.largest < tally.small) {
      add(filled, "are far smaller than in training, as other units would be",
          [&](double number) { return std::abs(number) == tally.largest; });
    }
    add_gaps(c, tally.gaps, [&](int row) { return std::isnan(value(row)); }, findings);
    return findings;
  }

 private:
  template <class Test>
  int first_row(const Test& test) const {
    int row = 0;
    while (!test(row)) ++row;
    return row;
  }

  template <class IsGap>
  void add_gaps(std::size_t c, std::ptrdiff_t gaps, const IsGap& is_gap_at, Findings& findings) const {
    constexpr double kNoAccident = 1e-3;
    const double share = schema_.summaries[c].gap_share;
    const bool is_gone = gaps == data_.count && std::pow(share, data_.count) < kNoAccident;
    const bool is_far_more = data_.count >= 2 * kEnoughRows && 1.0 * gaps / data_.count > share + 0.5;
    if (gaps == 0 || (share > 0 && !is_gone && !is_far_more)) return;
    findings.push_back(fmt::format("{} of {} cells are empty ({}), where training had {} gaps", gaps,
                                   data_.count, data_.place_of(first_row(is_gap_at)),
                                   share == 0 ? "no" : "far fewer"));
  }

  const Dataset& data_;
  const Schema& schema_;
};

// Of an array. To walk down a column is slow, so that is done only where its extremes or a few rows raise a
// doubt.
template <class T>
std::vector<Findings> compare_rows(const Values<T>& values, const Dataset& data, const Schema& schema) {
  constexpr int kLooks = 32;
  const std::size_t width = schema.summaries.size();
  const Extremes<T> extremes(values, width);
  std::vector<Findings> findings(width);
  for (std::size_t c = 0; c < width; ++c) {
    const auto value = [&](std::int64_t row) -> double { return values[row * width + c]; };
    const int looks = std::min(kLooks, data.count);
    Tally glance(schema.summaries[c]);
    for (std::int64_t look = 0; look < looks; ++look) glance.add(value(look * data.count / looks));
    if (!glance.is_far(extremes.lows[c]) && !glance.is_far(extremes.highs[c]) && 4 * glance.outside < looks &&
        glance.largest >= glance.small)
      continue;
    Tally tally(schema.summaries[c]);
    for (int row = 0; row < data.count; ++row) tally.add(value(row));
    findings[c] = Comparer(data, schema).of_numbers(c, c, tally, value);
  }
  return findings;
}

std::vector<Findings> compare_columns(const Dataset& data, const Schema& schema) {
  const Comparer comparer(data, schema);
  std::vector<Findings> findings;
  for (std::size_t c = 0, input = 0; c < data.table.columns.size(); ++c) {
    const Column& column = data.table.columns[c];
    Tally tally(schema.summaries[c]);
    for (const double value : column.numbers) tally.add(value);
    findings.push_back(column.is_text() ? comparer.of_text(c)
                                        : comparer.of_numbers(c, input, tally,
                                                              [&](int row) { return column.numbers[row]; }));
    input += schema.columns.empty() ? 1 : schema.columns[c].inputs();
  }
  return findings;
}

// It is easy to divide the training pixels by 255, and to forget that for the next ones.
void note_other_scale(const Dataset& data, const PixelRange& trained, Notes& notes) {
  constexpr double kFarBeyond = 8;  // times the range
  double highest = data.bytes.empty() ? largest_feature(data) : std::ranges::max(data.bytes);
  for (const Column& column : data.table.columns) {
    for (const double value : column.numbers) highest = std::fmax(highest, value);
  }
  if (highest < std::max(-trained.low, trained.high) + kFarBeyond * (trained.high - trained.low)) return;
  notes.emplace_back(fmt::format(
      "these pixels reach {:g}, but the model was trained on pixels from {:g} to {:g}; scale them alike",
      highest, trained.low, trained.high));
}

}  // namespace

void note_drift(const Dataset& data, const Schema& schema, Notes& notes) {
  constexpr std::size_t kMostNotes = 30;
  if (schema.range) note_other_scale(data, *schema.range, notes);
  const bool is_array = data.table.columns.empty();
  if (schema.summaries.empty() ||
      (is_array && std::cmp_not_equal(data.shape.size(), schema.summaries.size())))
    return;
  const std::vector<Findings> findings = !is_array            ? compare_columns(data, schema)
                                         : data.bytes.empty() ? compare_rows(data.floats, data, schema)
                                                              : compare_rows(data.bytes, data, schema);
  std::vector<std::string> others;
  for (std::size_t c = 0, told = 0; c < findings.size(); ++c) {
    if (findings[c].empty()) continue;
    const std::string name = schema.columns.empty() ? "" : schema.columns[c].name;
    const std::string title = title_of(name, is_array ? static_cast<int>(c) : data.table.columns[c].position);
    if (told++ < kMostNotes) {
      notes.emplace_back(fmt::format("column {}: {}", title, fmt::join(findings[c], "; and ")));
    } else {
      others.push_back(title);
    }
  }
  if (!others.empty()) notes.emplace_back("these columns differ from training too: " + describe_list(others));
}

}  // namespace nnladder
