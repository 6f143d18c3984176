#include <fmt/format.h>

#include <set>
#include <unordered_map>
#include <utility>

#include "common/data/column_kinds.hpp"
#include "common/data/column_rules.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"
#include "library/inputs.hpp"

namespace nnladder {
namespace {

std::size_t rows_of(const TableColumn& column) { return column.numbers.size() + column.codes.size(); }

// As cells are read from a file: trimmed, and a gap if they are empty.
void set_text(Column& column, std::span<const std::int32_t> codes, const std::vector<std::string>& words) {
  constexpr std::int32_t kUnseen = -2;
  std::unordered_map<std::string_view, std::int32_t> places;
  std::vector<std::int32_t> renumbered(words.size(), kUnseen);
  for (const std::int32_t code : codes) {
    if (code < -1 || std::cmp_greater_equal(code, words.size())) {
      throw InputError(fmt::format("column {} has the code {}, and {} words",
                                   title_of(column.name, column.position), code, words.size()));
    }
    if (code >= 0 && renumbered[code] == kUnseen) {
      const std::string_view word = trim(words[code]);
      renumbered[code] = word.empty() ? -1 : places.try_emplace(word, places.size()).first->second;
      if (places.size() > column.words.size()) column.words.emplace_back(word);
    }
    column.codes.push_back(code < 0 ? -1 : renumbered[code]);
  }
}

void require_distinct_names(const std::vector<Column>& columns) {
  std::set<std::string_view> seen;
  for (const Column& column : columns) {
    if (column.name.empty() != columns.front().name.empty())
      throw InputError("some columns have a name, and others have none");
    if (!column.name.empty() && !seen.insert(column.name).second)
      throw InputError(fmt::format("two columns are called '{}'; rename one", column.name));
  }
}

void recognize_pictures(Dataset& data, const Overrides& overrides) {
  const std::vector<Column>& columns = data.table.columns;
  const std::optional<Shape> square =
      overrides.size ? pictures_of(*overrides.size, columns.size()) : square_of(columns.size());
  if (!square || !data.dropped.empty() || std::ranges::any_of(columns, [](const Column& column) {
        return column.is_text() || column.is_declared;
      }))
    return;
  const bool are_bytes =
      std::ranges::all_of(columns, holds_bytes) &&
      std::ranges::any_of(columns, [](const Column& column) { return std::ranges::max(column.numbers) > 1; });
  if (!overrides.size && !(are_bytes && square->height >= kSurelyPictures) &&
      !resembles_pictures(columns, *square))
    return;
  data.shape = *square;
  if (are_bytes) narrow_to_bytes(data);
}

}  // namespace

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

Dataset dataset_like(std::vector<TableColumn> columns, const Schema& /*model*/, const Overrides& overrides) {
  Dataset data;
  data.count = count_samples(columns);
  data.shape = {static_cast<int>(columns.size()), 1, 1};
  data.table.number_style.asked = overrides.decimal;
  data.table.date_order = overrides.date_order;
  data.table.columns.reserve(columns.size());
  for (TableColumn& given : columns) {
    Column& column = data.table.columns.emplace_back(
        Column{std::move(given.name), static_cast<int>(data.table.columns.size()), std::move(given.numbers)});
    set_text(column, std::exchange(given.codes, {}), given.words);
    column.is_date = given.dates && !column.is_text();
    column.is_declared = given.categorical && column.is_text();
  }
  return data;
}

Dataset dataset_from(std::vector<TableColumn> columns, const Overrides& overrides, Decisions& decisions) {
  Dataset data = dataset_like(std::move(columns), {}, overrides);
  const int width = data.shape.channels;
  require_distinct_names(data.table.columns);
  std::vector<std::string> names(width);
  std::ranges::transform(data.table.columns, names.begin(), &Column::name);
  const Declarations declared(overrides, ColumnNames(std::move(names), "the table ", width - 1));

  std::vector<Column>& originals = decisions.originals;
  std::ranges::copy_if(data.table.columns, std::back_inserter(originals), [](const Column& column) {
    return column.is_text() || spells_dates_in_digits(column);
  });
  settle_kinds(data, declared, decisions.notes);
  std::erase_if(originals, [&](const Column& text) { return data.table.columns[text.position].is_text(); });
  for (Column& useless : leave_out_useless_columns(data, 1, {}, decisions.notes)) {
    if (std::ranges::count(originals, useless.position, &Column::position) == 0)
      originals.push_back(std::move(useless));
  }
  if (data.table.columns.empty())
    throw InputError(
        "there are no columns to learn from: each is empty, constant, or holds names or free text");
  data.shape = {static_cast<int>(data.table.columns.size()), 1, 1};
  data.table.file_width = width;
  recognize_pictures(data, overrides);
  return data;
}

}  // namespace nnladder
