#include <fmt/format.h>

#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/data/cell.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"
#include "library/inputs.hpp"

namespace nnladder {
namespace {

std::size_t rows_of(const TableColumn& column) { return column.numbers.size() + column.codes.size(); }

std::string title_for(const Column& column) {
  return column.name.empty() ? fmt::format("{} (counting from 1)", column.position + 1) : column.name;
}

// As cells are read from a file: trimmed, and a gap if they are empty or a mark such as NA.
void set_text(Column& column, std::span<const std::int32_t> codes, const std::vector<std::string>& words) {
  constexpr std::int32_t kUnseen = -2;
  std::unordered_map<std::string_view, std::int32_t> places;
  std::vector<std::int32_t> renumbered(words.size(), kUnseen);
  for (const std::int32_t code : codes) {
    if (code < -1 || std::cmp_greater_equal(code, words.size()))
      throw InputError(
          fmt::format("column {} has the code {}, and {} words", title_for(column), code, words.size()));
    if (code >= 0 && renumbered[code] == kUnseen) {
      const std::string_view word = trim(words[code]);
      renumbered[code] = is_gap(word) ? -1 : places.try_emplace(word, places.size()).first->second;
      if (places.size() > column.words.size()) column.words.emplace_back(word);
    }
    column.codes.push_back(code < 0 ? -1 : renumbered[code]);
  }
}

// Leaves the column as it is, and gives the first word that is no number, if there is one.
std::optional<std::string> turn_into_numbers(Column& column) {
  std::vector<double> values;
  for (const std::string& word : column.words) {
    const std::optional<double> value = parse_number<double>(word);
    if (!value) return word;
    values.push_back(*value);
  }
  for (const std::int32_t code : column.codes) column.numbers.push_back(code < 0 ? NAN : values[code]);
  column.codes = {};
  column.words = {};
  return std::nullopt;
}

// Categories may be numbers, such as 1, 2 and 3 for a ticket's class.
void turn_into_text(Column& column) {
  std::map<double, std::int32_t> places;
  for (const double value : std::exchange(column.numbers, {})) {
    column.codes.push_back(std::isnan(value) ? -1 : places.try_emplace(value, places.size()).first->second);
    if (places.size() > column.words.size()) column.words.push_back(fmt::to_string(value));
  }
}

Column column_from(TableColumn& given, std::size_t position) {
  Column column{given.name, static_cast<int>(position), std::exchange(given.numbers, {})};
  set_text(column, std::exchange(given.codes, {}), given.words);
  return column;
}

void require_no_infinity(const Column& column) {
  const auto bad = std::ranges::find_if(
      column.numbers, [](double value) { return std::abs(value) > std::numeric_limits<float>::max(); });
  if (bad == column.numbers.end()) return;
  throw InputError(fmt::format("column {} holds {}, which is not a finite 32-bit number; a gap is NaN",
                               title_for(column), *bad));
}

void require_distinct_names(const std::vector<TableColumn>& columns) {
  std::map<std::string_view, int> uses;
  for (const TableColumn& column : columns) {
    if (column.name.empty() != columns.front().name.empty())
      throw InputError("some columns have a name, and others have none");
    if (!column.name.empty() && ++uses[column.name] > 1)
      throw InputError(fmt::format("two columns are called '{}'; rename one", column.name));
  }
}

void recognize_pictures(Dataset& data) {
  const std::vector<Column>& columns = data.table.columns;
  const std::optional<Shape> square = square_of(columns.size());
  if (!square || !data.dropped.empty() || std::ranges::any_of(columns, &Column::is_text)) return;
  const bool are_bytes =
      std::ranges::all_of(columns, holds_bytes) &&
      std::ranges::any_of(columns, [](const Column& column) { return std::ranges::max(column.numbers) > 1; });
  if (!(are_bytes && square->height >= kSurelyPictures) && !resembles_pictures(columns, *square)) return;
  data.shape = *square;
  if (are_bytes) narrow_to_bytes(data);
}

// Where the model's columns are among those given: by name, else in order, else as they lay in training.
std::vector<std::size_t> places_for(const Schema& model, const std::vector<TableColumn>& given) {
  std::vector<std::string> names(given.size());
  std::ranges::transform(given, names.begin(), &TableColumn::name);
  const NameIndex index(names);
  const bool by_name = !names.front().empty() && !model.columns.front().name.empty();
  const bool is_whole = std::cmp_equal(given.size() + model.label_positions.size(), model.file_width);
  if (!by_name && !is_whole && given.size() != model.columns.size())
    throw InputError(
        fmt::format("the model takes samples of {}, but these are {}", model.columns.size(), given.size()));
  std::vector<std::size_t> places;
  for (const InputColumn& input : model.columns) {
    const std::optional<std::size_t> place =
        by_name ? index.find(input.name) : (is_whole ? place_among_features(input, model) : places.size());
    if (!place || *place >= given.size())
      throw InputError(fmt::format("the data lacks the column '{}', which the model reads", input.name));
    places.push_back(*place);
  }
  return places;
}

}  // namespace

int place_among_features(const InputColumn& column, const Schema& model) {
  return column.position - static_cast<int>(std::ranges::count_if(
                               model.label_positions, [&](int c) { return c < column.position; }));
}

int count_samples(const std::vector<TableColumn>& columns) {
  if (columns.empty() || rows_of(columns.front()) == 0) throw InputError("the table is empty");
  const std::size_t rows = rows_of(columns.front());
  if (columns.size() > limits::kColumns || rows > limits::kSamples)
    throw InputError(fmt::format("the table is beyond the limit of {} rows of {} columns", limits::kSamples,
                                 limits::kColumns));
  for (const TableColumn& column : columns) {
    if (rows_of(column) != rows || !(column.numbers.empty() || column.codes.empty()))
      throw InputError(fmt::format("each column needs {} numbers or {} codes, as the first has", rows, rows));
  }
  return static_cast<int>(rows);
}

Dataset dataset_from(std::vector<TableColumn> columns, Notes& notes) {
  Dataset data;
  data.count = count_samples(columns);
  require_distinct_names(columns);
  for (std::size_t c = 0; c < columns.size(); ++c) {
    Column column = column_from(columns[c], c);
    const bool is_guessed = !columns[c].categorical;
    if (is_guessed && column.words.size() > kFewClasses && !turn_into_numbers(column))
      notes.emplace_back(fmt::format("reading the text in column {} as numbers", title_for(column)));
    require_no_infinity(column);
    const bool is_empty = std::cmp_equal(column.missing(), data.count);
    if (is_empty || (is_guessed && column.is_free_text())) {
      notes.emplace_back(fmt::format("leaving out column {}, which {}", title_for(column),
                                     is_empty ? "is empty" : "holds names or free text"));
      data.dropped.push_back(title_of(column.name, column.position));
    } else {
      data.table.columns.push_back(std::move(column));
    }
  }
  if (data.table.columns.empty())
    throw InputError("there are no columns to learn from: each is empty, or holds names or free text");
  data.shape = {static_cast<int>(data.table.columns.size()), 1, 1};
  // To the command, the model then reads a file of these columns with the label behind them.
  data.table.label_positions = {static_cast<int>(columns.size())};
  data.table.file_width = static_cast<int>(columns.size()) + 1;
  recognize_pictures(data);
  return data;
}

Dataset dataset_like(std::vector<TableColumn> columns, const Schema& model) {
  Dataset data;
  data.count = count_samples(columns);
  require_distinct_names(columns);
  const bool is_plain = model.columns.empty();
  const std::vector<std::size_t> places = is_plain ? std::vector<std::size_t>() : places_for(model, columns);
  for (std::size_t i = 0; i < (is_plain ? columns.size() : places.size()); ++i) {
    const std::size_t c = is_plain ? i : places[i];
    if (rows_of(columns[c]) == 0)
      throw InputError(
          fmt::format("the model reads more columns called '{}' than there are", columns[c].name));
    Column& column = data.table.columns.emplace_back(column_from(columns[c], c));
    if (!is_plain && model.columns[i].is_text) {
      turn_into_text(column);
    } else if (const std::optional<std::string> word = turn_into_numbers(column)) {
      throw InputError(fmt::format("column {} holds '{}', and the model takes only numbers there",
                                   title_for(column), *word));
    }
    require_no_infinity(column);
  }
  data.shape = {static_cast<int>(data.table.columns.size()), 1, 1};
  return data;
}

}  // namespace nnladder
