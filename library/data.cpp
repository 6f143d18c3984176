#include <cmath>

#include "common/data/classes.hpp"
#include "common/limits.hpp"
#include "library/contents.hpp"

namespace nnladder {
namespace {

Dataset copy_of(const Features& features, const SampleShape& sides) {
  if (std::min({sides.channels, sides.height, sides.width}) < 1 ||
      1.0 * sides.channels * sides.height * sides.width > limits::kValuesPerSample) {
    throw InputError(fmt::format("a sample of {}x{}x{} is empty, or beyond the limit of {} values",
                                 sides.channels, sides.height, sides.width, limits::kValuesPerSample));
  }
  const Shape shape{sides.channels, sides.height, sides.width};
  const auto [samples, count] = samples_of(features, shape);
  if (count == 0) throw InputError("there are no samples");
  return copy_features(samples, shape, 0, count);
}

}  // namespace

CountedSamples samples_of(const Features& features, const Shape& shape) {
  const std::size_t size = shape.size();
  if (features.size % size != 0)
    throw InputError(fmt::format("{} values are not whole samples of {}", features.size, size));
  if (features.size / size > limits::kSamples)
    throw InputError(fmt::format("there are more than the limit of {} samples", limits::kSamples));
  if (features.size > 0 && features.bytes == nullptr && features.floats == nullptr)
    throw InputError("the features are a null pointer");
  return {{.bytes = features.bytes, .floats = features.floats, .features = shape.size()},
          static_cast<int>(features.size / size)};
}

const Data::Contents& Data::contents() const {
  return require_contents(contents_, "this Data is empty; get one from Data::load or Data::with_labels");
}

Data Data::load(const std::string& path, const std::string& label) { return read({path, label}); }

Data Data::read(const DataSource& source) {
  DataRequest request{source.path, source.test_path};
  request.reading.label = source.label;
  request.validation_path = source.validation_path;
  request.reading.group = source.group;
  request.reading.sample_weight = source.sample_weight;
  request.reading.drop = source.drop;
  request.reading.overrides = overrides_of(source.reading);
  if (source.regression || source.classes)
    request.reading.task = {source.regression ? Task::kRegression : Task::kClasses};
  return Data(Contents{SplitData::load(request), request});
}

Data Data::with_labels(Features features, SampleShape shape, const std::vector<std::string>& labels) {
  Dataset data = copy_of(features, shape);
  if (labels.size() != static_cast<std::size_t>(data.count))
    throw InputError(fmt::format("there are {} labels for {} samples", labels.size(), data.count));
  set_labels(data, labels);
  Notes notes;
  leave_out_unlabelled(data, notes);
  return Data(Contents{{kInMemory, share(std::move(data)), nullptr, std::move(notes)}});
}

Data Data::with_labels(Features features, SampleShape shape, const std::vector<int>& labels) {
  std::vector<std::string> names(labels.size());
  std::ranges::transform(labels, names.begin(), [](int label) { return std::to_string(label); });
  return with_labels(features, shape, names);
}

Data Data::with_targets(Features features, SampleShape shape, const std::vector<float>& targets) {
  Dataset data = copy_of(features, shape);
  if (targets.empty() || targets.size() % data.count != 0 ||
      targets.size() / data.count > limits::kLayerWidth) {
    throw InputError(fmt::format("{} targets are not the same number, from 1 to {}, for each of {} samples",
                                 targets.size(), limits::kLayerWidth, data.count));
  }
  data.target_width = static_cast<int>(targets.size() / data.count);
  data.targets =
      copy_features({.floats = targets.data()}, {data.target_width, 1, 1}, 0, data.count).floats.edit();
  return Data(Contents{{kInMemory, share(std::move(data)), nullptr}});
}

Data Data::tested_on(const Data& test) const {
  Contents both = contents();
  both.test = test.contents().train_as_given();
  both.has_other_test = true;
  return Data(std::move(both));
}

Data Data::validated_on(const Data& validation) const {
  Contents both = contents();
  both.validation = validation.contents().train_as_given();
  both.files.validation_path.clear();
  return Data(std::move(both));
}

Data::Data(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {}

int Data::size() const { return contents().train->count; }
int Data::test_size() const { return contents().test ? contents().test->count : 0; }

SampleShape Data::shape() const { return sides_of(contents().train->shape); }

std::vector<float> Data::test_sample(int index) const {
  if (index < 0 || index >= test_size()) throw InputError(fmt::format("there is no test sample {}", index));
  std::vector<float> cells;
  for (const Column& column : contents().test->table.columns) {
    if (column.is_text() || std::isnan(column.numbers[index]))
      throw InputError(fmt::format("test sample {} has text or a gap in column {}", index,
                                   title_of(column.name, column.position)));
    cells.push_back(static_cast<float>(column.numbers[index]));
  }
  if (!cells.empty()) return cells;
  Dataset sample = copy_features(contents().test->samples(), contents().test->shape, index, 1);
  return sample.bytes.empty() ? std::move(sample.floats.edit())
                              : std::vector<float>(sample.bytes.begin(), sample.bytes.end());
}

}  // namespace nnladder
