#include "common/formats/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/data/classes.hpp"
#include "common/data/conform.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/formats/table_labels.hpp"

namespace nnladder {
namespace {

CsvExpectations expectations_of(const ReadOptions& options) {
  CsvExpectations expected{sure_label_names()};
  if (options.label != "first" && options.label != "last") expected.label_names.push_back(options.label);
  if (!options.like) return expected;
  const Schema& model = *options.like;
  std::erase_if(expected.label_names,
                [&](const std::string& name) { return std::ranges::count(model.classes, name) > 0; });
  for (const InputColumn& column : model.columns) {
    if (!column.name.empty()) expected.model_names.push_back(column.name);
  }
  expected.has_rows_of_gaps = !options.needs_targets && !model.summaries.empty();
  return expected;
}

// A spreadsheet's row of totals says so in a word that no other row, and no model's category or class, has.
bool is_called_total(const Csv& csv, std::size_t c, std::string_view cell, const ReadOptions& options) {
  const std::string word = lowercase(cell);
  if (word != "total" && word != "totals" && word != "grand total" && word != "sum") return false;
  const auto knows = [&](const std::vector<std::string>& words) {
    return Spellings(words).find(word).has_value();
  };
  if (options.like && (knows(options.like->classes) ||
                       std::ranges::any_of(options.like->columns, knows, &InputColumn::categories)))
    return false;
  Csv::Cells cells;
  for (std::size_t row = 0; row + 1 < csv.rows(); ++row) {
    csv.read(row, cells);
    if (cells[c] == cell) return false;
  }
  return true;
}

void refuse_named_totals(const Csv& csv, const ReadOptions& options) {
  Csv::Cells cells;
  csv.read(csv.rows() - 1, cells);
  for (std::size_t c = 0; c < cells.size(); ++c) {
    if (is_called_total(csv, c, cells[c], options))
      csv.refuse(csv.rows() - 1, c, "this looks like a row of totals; delete it");
  }
}

// In any language, most of its numbers are the sums of those above them.
void refuse_sums(const Csv& csv, const std::vector<Column>& columns) {
  constexpr int kFewestTerms = 5;
  Positions sums;
  std::size_t others = 0;
  for (const Column& column : columns) {
    if (column.is_text() || std::isnan(column.numbers.back())) continue;
    double sum = 0;
    int terms = 0;
    for (const double value : std::span(column.numbers).first(csv.rows() - 1)) {
      sum += std::isnan(value) ? 0 : value;
      terms += static_cast<int>(std::abs(value) > 0);
    }
    const bool is_sum = terms >= kFewestTerms && std::abs(column.numbers.back() - sum) < 1e-5 * std::abs(sum);
    is_sum ? sums.push_back(column.position) : static_cast<void>(++others);
  }
  if (sums.size() > 1 && sums.size() >= others)
    csv.refuse(csv.rows() - 1, sums.front(), "this is the sum of the rows above; delete the row of totals");
}

// Puts the features that `roles_of` has not read among those that it has.
void read_other_features(const Columns& columns, const Positions& features, const ReadOptions& options,
                         Dataset& data) {
  std::vector<bool> is_read(columns.size());
  for (const Column& column : data.table.columns) is_read[column.position] = true;
  std::vector<bool> is_text_to_model(columns.size());
  for (std::size_t i = 0; options.like && i < std::min(features.size(), options.like->columns.size()); ++i)
    is_text_to_model[features[i]] = options.like->columns[i].is_text;
  Positions unread = features;
  std::erase_if(unread, [&](std::size_t c) { return is_read[c]; });
  std::vector<Column> others =
      columns.read(unread, [&](std::size_t c) { return is_text_to_model[c] || columns.facts(c).words > 0; });
  std::vector<Column> earlier = std::exchange(data.table.columns, {});
  auto next_earlier = earlier.begin();
  auto next_other = others.begin();
  for (const std::size_t c : features)
    data.table.columns.push_back(std::move(is_read[c] ? *next_earlier++ : *next_other++));
}

// The shape of the pictures that the features are, if they are any. Only 28x28 bytes and more show it unread.
std::optional<Shape> picture_shape(const Dataset& data, std::size_t features, const ReadOptions& options,
                                   bool are_bytes) {
  const std::optional<Shape> square = square_of(features);
  if (options.like) return options.like->shape == square ? square : std::nullopt;
  if (options.overrides.size) return pictures_of(*options.overrides.size, features);
  if (!square || options.overrides.declares_columns()) return std::nullopt;
  if (are_bytes && square->height >= kSurelyPictures) return square;
  return data.table.columns.size() == features && resembles_pictures(data.table.columns, *square)
             ? square
             : std::nullopt;
}

std::vector<std::int32_t> groups_in(const Columns& columns, const std::string& name) {
  const std::size_t c = columns.names().one_asked_for(name, "group");
  std::vector<std::int32_t> codes =
      std::move(columns.read({c}, [](std::size_t) { return true; }).front().codes);
  if (const auto gap = std::ranges::find(codes, -1); gap != codes.end())
    columns.csv().refuse(gap - codes.begin(), c, "it is empty, but each row needs a group");
  return codes;
}

std::vector<double> weights_in(const Columns& columns, const std::string& name) {
  const std::size_t c = columns.names().one_asked_for(name, "sample_weight");
  std::vector<double> weights =
      std::move(columns.read({c}, [](std::size_t) { return false; }).front().numbers);
  if (const auto bad = std::ranges::find_if_not(weights, is_weight); bad != weights.end())
    columns.csv().refuse(bad - weights.begin(), c,
                         "each row needs a weight, which is a finite number of at least 0");
  return weights;
}

}  // namespace

Dataset read_table(Bytes text, const std::string& name, const ReadOptions& options, Notes& notes) {
  const Csv csv(std::move(text), name, options.overrides, expectations_of(options), notes);
  refuse_named_totals(csv, options);
  Columns columns(csv, options.overrides.decimal);
  Dataset data;
  data.count = static_cast<int>(csv.rows());
  data.source = name;
  for (std::size_t row = 0; row < csv.rows(); ++row) data.lines.push_back(csv.line_of(row));
  data.table = {.file_width = static_cast<int>(columns.size()),
                .number_style = columns.number_style(),
                .date_order = options.overrides.date_order};
  const auto [label, features] = roles_of(columns, options, data, notes);
  if (features.empty() || (!options.like && label.empty() && features.size() == 1)) {
    throw InputError(
        fmt::format("{}: has no columns to learn from{}; cells are separated by , ; | tabs, spaces or the ",
                    name, data.dropped.empty() ? "" : " without " + describe_list(data.dropped)) +
        setting("separator"));
  }
  if (!options.id.empty()) data.sample_names = columns.cells(columns.names().one_asked_for(options.id, "id"));
  if (!options.group.empty()) data.groups = groups_in(columns, options.group);
  if (!options.sample_weight.empty()) data.weights = weights_in(columns, options.sample_weight);

  // Pictures that are plainly bytes never become columns of doubles.
  const bool are_bytes =
      std::ranges::is_sorted(features) &&
      std::ranges::all_of(features, [&](std::size_t c) { return columns.facts(c).all_small; });
  const bool takes_bytes = !options.like || options.like->bytes;
  const bool stays_bytes = are_bytes && takes_bytes && picture_shape(data, features.size(), options, true);
  if (!stays_bytes) {
    read_other_features(columns, features, options, data);
    if (options.like) take_model_columns(data, *options.like, notes);
    refuse_sums(csv, data.table.columns);
  }
  const std::optional<Shape> pictures = picture_shape(data, features.size(), options, are_bytes);
  data.shape = pictures.value_or(Shape{static_cast<int>(features.size()), 1, 1});

  if (options.needs_targets) attach_labels(columns, label, options, data, notes);
  std::vector<std::string> label_names;
  for (const std::size_t c : label) {
    data.table.label_positions.push_back(static_cast<int>(c));
    if (!csv.header().empty()) label_names.push_back(columns.name(c));
  }
  data.target_name = fmt::format("{}", fmt::join(label_names, ","));

  if (stays_bytes) {
    data.table.columns.clear();
    data.bytes = columns.take_bytes(features);
  } else if (pictures && takes_bytes) {
    narrow_to_bytes(data);
  }
  if (!data.bytes.empty() && is_emnist(name) && options.conventions().turns_emnist_tables) {
    transpose_pictures(data);
    notes.emplace_back(name + ": turning the pictures upright, since EMNIST stores them column by column");
  }
  leave_out_unlabelled(data, notes);
  if (!options.like) note_doubtful_labels(data, notes);
  return data;
}

}  // namespace nnladder
