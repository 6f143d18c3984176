#include "common/data/table_encoder.hpp"

#include <algorithm>

#include "common/data/dates.hpp"
#include "common/data/spelling.hpp"

namespace nnladder {
namespace {

// What is stored behind a number: its place in the calendar, and whether it is a gap.
void encode_parts(double number, const InputColumn& input, float* to) {
  const bool is_missing = std::isnan(number);
  const CalendarPlace place =
      is_missing || !input.is_date ? CalendarPlace{-1, -1, -1} : calendar_place(number);
  for (std::size_t part = 0; part < place.size(); ++part) {
    if (!input.calendar.at(part).empty()) *to++ = static_cast<float>(place.at(part));
  }
  if (input.flags_gaps) *to = is_missing ? 1 : 0;
}

}  // namespace

// One program writes a gap as NA and another as nothing, and pandas reads the category NA as a gap. So a mark
// that is no category is a gap, and a gap is the category that resembles one if training had no gaps.
std::vector<int> categories_for(const Column& column, const InputColumn& input) {
  const std::vector<std::string>& known = input.categories;
  const bool has_stand_in = !input.flags_gaps && std::ranges::count_if(known, is_gap) == 1;
  const int gap =
      has_stand_in ? static_cast<int>(std::ranges::find_if(known, is_gap) - known.begin()) : kGapCategory;
  const Spellings spellings(known);
  std::vector<int> categories{gap};
  for (const std::string& word : column.words) {
    const std::optional<std::size_t> found =
        input.matches_spellings ? spellings.find(word) : spellings.find_exactly(word);
    categories.push_back(found ? static_cast<int>(*found) : is_gap(word) ? gap : kUnknownCategory);
  }
  return categories;
}

std::vector<float> encode_rows(const std::vector<Column>& columns, const Schema& schema) {
  constexpr std::size_t kRowsAtOnce = 256;  // which stay in the cache from one column to the next
  const InputColumn plain;
  const Scaling unscaled;
  const Scaler scaler(schema.bytes ? unscaled : schema.features, schema.shape.size() / schema.shape.channels,
                      schema.conventions);
  const auto input_of = [&](std::size_t c) -> const InputColumn& {
    return schema.columns.empty() ? plain : schema.columns[c];
  };
  std::vector<std::vector<int>> categories(columns.size());
  for (std::size_t c = 0; c < columns.size(); ++c) {
    if (!columns[c].is_text()) continue;
    categories[c] = categories_for(columns[c], input_of(c));
    if (input_of(c).flags_gaps)
      std::ranges::replace(categories[c], kGapCategory, static_cast<int>(input_of(c).categories.size()));
  }

  const std::size_t rows = columns.front().rows();
  const std::size_t width = schema.stored_shape().size();
  std::vector<float> floats(rows * width);
  for (std::size_t first = 0; first < rows; first += kRowsAtOnce) {
    for (std::size_t c = 0, first_input = 0, place = 0; c < columns.size(); ++c) {
      const InputColumn& input = input_of(c);
      const auto scale = scaler.of(first_input);
      for (std::size_t row = first; row < std::min(rows, first + kRowsAtOnce); ++row) {
        float* to = &floats[row * width + place];
        *to = input.is_text ? static_cast<float>(categories[c][columns[c].codes[row] + 1])
                            : scale(columns[c].numbers[row]);
        if (!input.is_text && (input.is_date || input.flags_gaps))
          encode_parts(columns[c].numbers[row], input, to + 1);
      }
      first_input += input.inputs();
      place += input.stored_values();
    }
  }
  return floats;
}

InputRules one_hot_rules(const Schema& schema) {
  InputRules rules;
  if (schema.is_plain()) return rules;
  const Scaler scaler(schema.features, 1, schema.conventions);
  std::int32_t source = 0;
  const auto test_for = [&](int value) {
    rules.push_back(InputRule::test_for(source, value, scaler.of(rules.size())(1)));
  };
  for (const InputColumn& column : schema.columns) {
    if (column.is_text) {
      for (int category = 0; category < column.inputs(); ++category) test_for(category);
    } else {
      rules.push_back({source});
      for (const std::vector<int>& seen : column.calendar) {
        source += static_cast<int>(!seen.empty());
        std::ranges::for_each(seen, test_for);
      }
      source += static_cast<int>(column.flags_gaps);
      if (column.flags_gaps) test_for(1);
    }
    ++source;
  }
  return rules;
}

}  // namespace nnladder
