#include "common/formats/table_labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/data/classes.hpp"
#include "common/data/column_kinds.hpp"
#include "common/data/column_rules.hpp"

namespace nnladder {
namespace {

void attach_values(const Columns& columns, const std::vector<Column>& targets, Dataset& data) {
  for (std::size_t row = 0; row < columns.rows(); ++row) {
    for (const Column& target : targets) {
      const double value = data.table.targets.emplace_back(target.numbers[row]);
      if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max())
        columns.csv().refuse(row, target.position, fmt::format("{} is not a finite 32-bit number", value));
    }
  }
  data.targets.assign(data.table.targets.begin(), data.table.targets.end());
  data.target_width = static_cast<int>(targets.size());
}

// One-hot rows are classes, unless a model says otherwise. Any others are a regression's targets.
void attach_several(const Columns& columns, const Positions& label, const TaskRequest& request,
                    Dataset& data) {
  const std::vector<Column> flags = columns.read_numbers(label);
  const auto is_flag = [](const Column& column) {
    return std::ranges::all_of(column.numbers,
                               [](double value) { return value == 0 || value == 1 || std::isnan(value); });
  };
  const bool is_regression = request.task == Task::kRegression ||
                             (request.task == Task::kUnknown && !std::ranges::all_of(flags, is_flag));
  if (is_regression && request.is_final) return attach_values(columns, flags, data);
  std::vector<std::string> names(columns.rows());
  for (std::size_t row = 0; row < names.size(); ++row) {
    const auto cell = [&](const Column& flag) { return flag.numbers[row]; };
    if (std::ranges::any_of(flags, [](double value) { return std::isnan(value); }, cell)) continue;
    if (std::ranges::count(flags, 1.0, cell) != 1 ||
        std::ranges::count(flags, 0.0, cell) + 1 != std::ssize(flags)) {
      if (is_regression) return attach_values(columns, flags, data);
      columns.csv().refuse(row, label.front(),
                           "several label columns must be one-hot, with a single 1 in each row, unless " +
                               setting("loss") + " is mse");
    }
    const auto one = std::ranges::find(flags, 1.0, cell);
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

// They stay as they are written. A mark such as NA is a class too, unless a model has no such class.
void attach_words(std::vector<std::string> names, const ReadOptions& options, Dataset& data) {
  for (std::string& name : names) {
    const bool is_no_class =
        options.like ? is_gap(name) && std::ranges::count(options.like->classes, name) == 0 : name == "?";
    if (is_no_class) name.clear();
  }
  set_labels(data, names);
}

void attach_one(const Columns& columns, std::size_t c, const ReadOptions& options, Dataset& data,
                Notes& notes) {
  const Declarations declared(options.like ? Overrides() : options.overrides, columns.names());
  const TaskRequest request =
      contains(declared.numeric, c) ? TaskRequest{Task::kRegression, true} : options.task;
  const ColumnFacts& facts = columns.facts(c);
  const bool model_has_words =
      options.like && !std::ranges::all_of(options.like->classes,
                                           [](const std::string& name) { return !!read_number(name); });
  const bool may_be_measured = request.task == Task::kRegression || 2 * facts.fractions() > columns.rows();
  if (model_has_words || contains(declared.categorical, c) ||
      (facts.words > 0 && (!may_be_measured || are_categories(facts, columns.rows()))))
    return attach_words(columns.cells(c), options, data);

  const std::vector<Column> label = columns.read_numbers({c});
  const std::vector<double>& values = label.front().numbers;
  std::vector<double> given = values;
  std::erase_if(given, [](double value) { return !std::isfinite(value); });
  const std::string where = fmt::format("{}column {}", data.where(), columns.title(c));
  if (given.empty() || task_of(given, request, hint_from(columns.name(c), !data.shape.is_vector()), where) ==
                           Task::kRegression) {
    if (request.task == Task::kUnknown &&
        std::ranges::all_of(given, [](double value) { return value == std::floor(value); }))
      notes.push_back(where + " has many different whole numbers, so this is a regression (" +
                      setting("loss") + ")");
    return attach_values(columns, label, data);
  }
  // 3.0 is the class 3, but 007 and TRUE keep their names.
  std::vector<std::string> names = columns.cells(c);
  for (std::size_t row = 0; row < names.size(); ++row) {
    if (!std::isfinite(values[row])) {
      names[row].clear();
    } else if (std::isalpha(static_cast<unsigned char>(names[row].front())) == 0 &&
               names[row].find_first_of(".,eE") != std::string::npos) {
      names[row] = fmt::format("{:.0f}", values[row]);
    }
  }
  set_labels(data, names);
}

}  // namespace

void attach_labels(const Columns& columns, const Positions& label, const ReadOptions& options, Dataset& data,
                   Notes& notes) {
  if (label.size() == 1) attach_one(columns, label.front(), options, data, notes);
  if (label.size() > 1) attach_several(columns, label, options.task, data);
}

}  // namespace nnladder
