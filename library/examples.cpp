// Data to and from the caller's own arrays and columns.
#include <cmath>
#include <set>

#include "common/data/classes.hpp"
#include "common/limits.hpp"
#include "library/contents.hpp"
#include "library/inputs.hpp"

namespace nnladder {
namespace {

void attach_classes(Dataset& data, Targets targets) {
  const std::vector<std::string>& classes = targets.classes;
  if (std::cmp_not_equal(targets.labels.size(), data.count))
    throw InputError(fmt::format("there are {} labels for {} samples", targets.labels.size(), data.count));
  if (classes.size() > limits::kClasses)
    throw InputError(fmt::format("the labels name more than the limit of {} classes", limits::kClasses));
  std::set<std::string_view> seen;
  for (const std::string& name : classes) {
    if (!seen.insert(name).second) throw InputError(fmt::format("two classes are called '{}'", name));
  }
  for (const std::int32_t label : targets.labels) {
    if (label < -1 || std::cmp_greater_equal(label, classes.size()))
      throw InputError(fmt::format("the label {} is no index into {} classes", label, classes.size()));
  }
  data.classes = std::move(targets.classes);
  data.labels = std::move(targets.labels);
}

void attach_values(Dataset& data, std::vector<double> values) {
  const std::size_t width = values.size() / data.count;
  if (values.size() % data.count != 0 || width < 1 || width > limits::kLayerWidth) {
    throw InputError(fmt::format("{} targets are not the same number, from 1 to {}, for each of {} samples",
                                 values.size(), limits::kLayerWidth, data.count));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i]) && std::abs(values[i]) > std::numeric_limits<float>::max())
      throw InputError(fmt::format("sample {} has the target {}, which is not a finite 32-bit number",
                                   i / width + 1, values[i]));
  }
  data.targets.assign(values.begin(), values.end());
  data.target_width = static_cast<int>(width);
  data.table.targets = std::move(values);
}

void attach_weights(Dataset& data, std::vector<double> weights) {
  if (!weights.empty() && std::ssize(weights) != data.count)
    throw InputError(
        fmt::format("there are {} weights for {} samples; each needs one", weights.size(), data.count));
  if (const auto bad = std::ranges::find_if_not(weights, is_weight); bad != weights.end()) {
    throw InputError(
        fmt::format("sample {} has the weight {}, which is not a finite 32-bit number of at least 0",
                    bad - weights.begin() + 1, *bad));
  }
  data.weights = std::move(weights);
}

Inputs inputs_of(const Dataset& data) {
  if (!data.table.columns.empty()) {
    std::vector<TableColumn> columns;
    columns.reserve(data.table.columns.size());
    for (const Column& column : data.table.columns)
      columns.push_back(
          {column.name, column.numbers, column.codes, column.words, column.is_text(), column.is_date});
    return columns;
  }
  const auto [channels, height, width] = data.shape;
  ArrayView array{data.floats.data(), {data.count, channels, height, width}};
  if (!data.bytes.empty()) array.values = data.bytes.data();
  if (data.shape.is_vector()) {
    array.dimensions = {data.count, channels};
  } else if (channels == 1) {
    array.dimensions = {data.count, height, width};
  }
  return array;
}

Examples examples_of(const Dataset& data) {
  Targets targets{data.classes, data.labels, data.table.targets, data.target_name};
  if (targets.values.empty()) targets.values.assign(data.targets.begin(), data.targets.end());
  return {inputs_of(data), std::move(targets), data.groups, data.weights};
}

}  // namespace

Data Data::of(Examples examples, const Reading& reading) {
  Decisions decisions;
  Targets& targets = examples.targets;
  if (!targets.labels.empty() && !targets.values.empty())
    throw InputError("the targets are labels or values, not both");
  Dataset data = dataset_from(std::move(examples.inputs), overrides_of(reading), decisions);
  if (!examples.groups.empty() && std::ssize(examples.groups) != data.count)
    throw InputError(fmt::format("there are {} groups for {} samples; each needs one", examples.groups.size(),
                                 data.count));
  data.groups = std::move(examples.groups);
  attach_weights(data, std::move(examples.weights));
  data.target_name = targets.name;
  if (targets.values.empty()) {
    attach_classes(data, std::move(targets));
  } else {
    attach_values(data, std::move(targets.values));
  }
  // To the command, the model then reads a file of these columns with the targets behind them.
  for (int i = 0; i < std::max(1, data.target_width) && data.table.file_width > 0; ++i)
    data.table.label_positions.push_back(data.table.file_width++);
  const std::vector<int> labelled = leave_out_unlabelled(data, decisions.notes);
  for (Column& column : decisions.originals) {
    if (column.rows() > labelled.size()) column = select(column, labelled);
  }
  note_doubtful_labels(data, decisions.notes);
  return Data(Contents{{kInMemory, share(std::move(data)), nullptr, std::move(decisions.notes)},
                       {"", ""},
                       std::move(decisions.originals)});
}

Examples Data::training_examples() const { return examples_of(*contents().train); }

Examples Data::test_examples() const {
  if (!contents().test) throw InputError("there are no test samples");
  return examples_of(*contents().test);
}

std::vector<std::string> Data::notes() const {
  std::vector<std::string> texts(contents().notes.size());
  std::ranges::transform(contents().notes, texts.begin(), &Message::text);
  return texts;
}

}  // namespace nnladder
