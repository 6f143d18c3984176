#include "common/formats/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/data/classes.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/data/cell.hpp"
#include "common/formats/column_names.hpp"
#include "common/formats/roles.hpp"

namespace nnladder {
namespace {

// Names that only a header would hold.
std::vector<std::string> known_names(const ReadOptions& options) {
  std::vector<std::string> names = sure_label_names();
  if (options.label != "first" && options.label != "last") names.push_back(options.label);
  if (options.like)
    std::erase_if(
        names, [&](const std::string& name) { return std::ranges::count(options.like->classes, name) > 0; });
  return names;
}

// A spreadsheet's row of totals has its word in some column of text; in a column of numbers it is refused
// anyway.
void refuse_totals(const Csv& csv) {
  Csv::Cells cells;
  csv.read(csv.rows() - 1, cells);
  for (std::size_t c = 0; c < cells.size(); ++c) {
    const std::string word = lowercase(cells[c]);
    if (word != "total" && word != "totals" && word != "grand total" && word != "sum") continue;
    const std::string_view own = cells[c];
    Csv::Cells others;
    for (std::size_t row = 0; row + 1 < csv.rows(); ++row) {
      csv.read(row, others);
      if (others[c] == own) return;
    }
    csv.refuse(csv.rows() - 1, c, "this looks like a row of totals; delete it");
  }
}

void attach_one_hot(const Columns& columns, const Positions& label, Dataset& data) {
  const std::vector<Column> flags = columns.read(label, std::vector<bool>(label.size()));
  std::vector<std::string> names(columns.rows());
  for (std::size_t row = 0; row < names.size(); ++row) {
    const auto count = [&](double value) {
      return std::ranges::count(flags, value, [&](const Column& flag) { return flag.numbers[row]; });
    };
    if (count(1) != 1 || std::cmp_not_equal(count(0) + 1, flags.size()))
      columns.csv().refuse(row, label.front(),
                           "several label columns must be one-hot, with a single 1 in each row");
    const auto one = std::ranges::find(flags, 1.0, [&](const Column& flag) { return flag.numbers[row]; });
    names[row] = one->name.empty() ? std::to_string(one - flags.begin()) : one->name;
  }
  set_labels(data, names);
}

TargetHint hint_from(const std::string& name, bool beside_pixels) {
  if (beside_pixels) return TargetHint::kPictures;
  if (is_class_name(name)) return TargetHint::kClassName;
  return name.empty() || is_target_name(name) || parse_number<int>(name) ? TargetHint::kNone
                                                                         : TargetHint::kOtherName;
}

// It wrote whole numbers plainly even among text labels, and its models know their classes so.
void spell_as_the_first_release(std::vector<std::string>& names) {
  for (std::string& name : names) {
    const std::optional<double> value = parse_number<double>(name);
    if (value && *value == std::floor(*value) && name.find_first_of(".eE") != std::string::npos)
      name = fmt::format("{:.0f}", *value);
  }
}

void attach_label(const Columns& columns, std::size_t c, const ReadOptions& options, bool beside_pixels,
                  Dataset& data) {
  const Csv& csv = columns.csv();
  std::vector<std::string> names = columns.cells(c);
  const auto refuse_gap = [&](std::ptrdiff_t row) {
    if (std::cmp_less(row, names.size())) csv.refuse(row, c, "the label is missing");
  };
  refuse_gap(
      std::ranges::find_if(names, [](const std::string& name) { return name.empty() || name == "?"; }) -
      names.begin());
  // Among text labels, all stay as they are written.
  const bool model_has_words = options.like && std::ranges::any_of(options.like->classes, is_word);
  if (model_has_words && options.like->first_release) spell_as_the_first_release(names);
  const bool may_be_measured = options.task.task == Task::kRegression ||
                               columns.facts(c).point_only + columns.facts(c).comma_only > columns.rows() / 2;
  if (model_has_words || (columns.facts(c).words > 0 && (!may_be_measured || columns.is_text(c))))
    return set_labels(data, names);

  std::vector<double> values = std::move(columns.read({c}, {false}).front().numbers);
  refuse_gap(std::ranges::find_if(values, [](double value) { return std::isnan(value); }) - values.begin());
  const std::string where = fmt::format("{}: column {}", csv.name(), columns.title(c));
  if (task_of(values, options.task, hint_from(columns.name(c), beside_pixels), where) == Task::kRegression) {
    data.targets.assign(values.begin(), values.end());
    data.table.targets = std::move(values);
    data.target_width = 1;
    return;
  }
  for (std::size_t row = 0; row < names.size();
       ++row) {  // 3.0 is the class 3, but 007 and TRUE keep their names
    const bool is_truth = std::isalpha(static_cast<unsigned char>(names[row].front())) != 0;
    if (!is_truth && names[row].find_first_of(".,eE") != std::string::npos)
      names[row] = fmt::format("{:.0f}", values[row]);
  }
  set_labels(data, names);
}

// Among common classes, one with a single row is usually a slip of the pen.
void note_lone_labels(const Csv& csv, const Dataset& data, Notes& notes) {
  const std::vector<int> rows = class_sizes(data);
  const auto lone = std::ranges::find(rows, 1);
  if (lone == rows.end() || data.labels.size() < 5 * rows.size()) return;
  notes.emplace_back(fmt::format("{}: only one row has the label '{}'; is it misspelled?", csv.name(),
                                 data.classes[lone - rows.begin()]));
}

// The shape of the pictures that the features are, if they are any.
std::optional<Shape> picture_shape(const Columns& columns, const Roles& roles, const ReadOptions& options,
                                   bool all_small) {
  const std::optional<Shape> square = square_of(roles.features.size());
  if (options.like) return options.like->shape == square ? square : std::nullopt;
  if (!square || std::ranges::count(roles.as_text, true) > 0) return std::nullopt;
  const bool is_sure = all_small && square->height >= kSurelyPictures;
  return is_sure || resembles_pictures(columns.read(roles.features), *square) ? square : std::nullopt;
}

}  // namespace

Dataset read_table(Bytes text, const std::string& name, const ReadOptions& options, Notes& notes) {
  const Csv csv(std::move(text), name, known_names(options));
  if (csv.skipped_lines() > 0)
    notes.emplace_back(fmt::format("{}: skipping {} lines above the table", name, csv.skipped_lines()));
  refuse_totals(csv);
  Columns columns(csv);
  Roles roles = roles_of(columns, options, notes);
  if (roles.features.empty() || (!options.like && roles.label.empty() && roles.features.size() == 1)) {
    throw InputError(
        fmt::format("{}: has no columns to learn from; cells are separated by , ; | tabs or spaces", name));
  }

  Dataset data;
  data.count = static_cast<int>(csv.rows());
  data.source = name;
  data.dropped = std::move(roles.dropped);
  for (std::size_t row = 0; row < csv.rows(); ++row) data.lines.push_back(csv.line_of(row));
  if (!options.id.empty()) data.sample_names = columns.cells(column_asked_for(columns, options.id, "id"));

  const bool all_small =
      std::ranges::all_of(roles.features, [&](std::size_t c) { return columns.facts(c).all_small; });
  const std::optional<Shape> pictures = picture_shape(columns, roles, options, all_small);
  data.shape = pictures.value_or(Shape{static_cast<int>(roles.features.size()), 1, 1});
  if (options.needs_targets && roles.label.size() == 1)
    attach_label(columns, roles.label.front(), options, pictures.has_value(), data);
  if (options.needs_targets && roles.label.size() > 1) attach_one_hot(columns, roles.label, data);
  note_lone_labels(csv, data, notes);
  std::vector<std::string> label_names;
  for (const std::size_t c : roles.label) {
    data.table.label_positions.push_back(static_cast<int>(c));
    if (!csv.header().empty()) label_names.push_back(columns.name(c));
  }
  data.target_name = fmt::format("{}", fmt::join(label_names, ","));
  data.table.file_width = static_cast<int>(columns.size());

  const bool takes_bytes = pictures && (!options.like || options.like->bytes);
  if (takes_bytes && all_small && std::ranges::is_sorted(roles.features)) {
    data.bytes = columns.take_bytes(roles.features);
  } else {
    data.table.columns = columns.read(roles.features, roles.as_text);
    if (takes_bytes) narrow_to_bytes(data);
  }
  // The first release did not know that, so its models go on reading such a file as they learned it.
  if (!data.bytes.empty() && is_emnist(name) && !(options.like && options.like->first_release)) {
    transpose_pictures(data);
    notes.emplace_back(name + ": turning the pictures upright, since EMNIST stores them column by column");
  }
  return data;
}

}  // namespace nnladder
