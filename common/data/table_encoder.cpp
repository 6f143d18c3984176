#include "common/data/table_encoder.hpp"

#include <algorithm>

#include "common/data/dates.hpp"
#include "common/data/spelling.hpp"

namespace nnladder {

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

TableEncoder::TableEncoder(const std::vector<Column>& columns, const Schema& schema)
    : columns_(columns), schema_(schema), categories_(columns.size()) {
  for (std::size_t c = 0; c < columns.size(); ++c) {
    if (columns[c].is_text()) categories_[c] = categories_for(columns[c], schema.columns[c]);
  }
}

std::vector<float> TableEncoder::encode(std::size_t first_row, std::size_t rows) const {
  constexpr std::size_t kRowsAtOnce = 256;  // which stay in the cache from one column to the next
  const std::size_t size = schema_.shape.size();
  std::vector<float> floats(rows * size);
  for (std::size_t done = 0; done < rows; done += kRowsAtOnce) {
    const std::span part = std::span(floats).subspan(done * size, std::min(kRowsAtOnce, rows - done) * size);
    for (std::size_t c = 0, input = 0; c < columns_.size(); ++c) {
      encode_column(c, input, first_row + done, part);
      input += schema_.columns.empty() ? 1 : schema_.columns[c].inputs();
    }
  }
  return floats;
}

// `rows` start as zeros.
void TableEncoder::encode_column(std::size_t c, std::size_t first_input, std::size_t first_row,
                                 std::span<float> rows) const {
  static const InputColumn kPlain;
  static const Scaling kUnscaled;
  const Column& column = columns_[c];
  const InputColumn& input = schema_.columns.empty() ? kPlain : schema_.columns[c];
  const std::size_t size = schema_.shape.size();
  const Scaler scaler(schema_.bytes ? kUnscaled : schema_.features, size / schema_.shape.channels,
                      schema_.conventions);
  const auto scale = scaler.of(first_input);
  for (std::size_t at = first_input, row = first_row; at < rows.size(); at += size, ++row) {
    const auto turn_on = [&](std::size_t i) { rows[at + i] = scaler.of(first_input + i)(1); };
    bool is_missing = false;
    if (input.is_text) {
      const int category = categories_[c][column.codes[row] + 1];
      if (category >= 0) turn_on(category);
      is_missing = category == kGapCategory;
    } else {
      rows[at] = scale(column.numbers[row]);
      is_missing = std::isnan(column.numbers[row]);
    }
    if (is_missing && input.flags_gaps) turn_on(input.inputs() - 1);
    if (is_missing || !input.is_date) continue;
    const CalendarPlace place = calendar_place(column.numbers[row]);
    for (std::size_t part = 0, first = 1; part < place.size(); first += input.calendar.at(part++).size()) {
      const std::vector<int>& seen = input.calendar.at(part);
      if (const auto found = std::ranges::find(seen, place.at(part)); found != seen.end())
        turn_on(first + (found - seen.begin()));
    }
  }
}

}  // namespace nnladder
