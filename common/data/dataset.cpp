#include "common/data/dataset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/random.hpp"

namespace nnladder {
namespace {

template <class T>
const T* or_null(const std::vector<T>& values) {
  return values.empty() ? nullptr : values.data();
}

template <class T>
std::vector<T> select_rows(const std::vector<T>& values, std::size_t width, std::span<const int> rows) {
  std::vector<T> result;
  if (values.empty()) return result;
  result.reserve(rows.size() * width);
  for (const int row : rows) {
    const T* first = values.data() + row * width;
    result.insert(result.end(), first, first + width);
  }
  return result;
}

}  // namespace

std::string describe(const Shape& shape) {
  if (shape.is_vector()) return std::to_string(shape.channels);
  return fmt::format("{}x{}x{}", shape.channels, shape.height, shape.width);
}

Samples Dataset::samples() const {
  return {or_null(bytes), or_null(floats), or_null(labels), or_null(targets), shape.size(), outputs()};
}

void Dataset::drop_targets() {
  labels.clear();
  classes.clear();
  targets.clear();
  target_width = 0;
}

SharedDataset share(Dataset data) { return std::make_shared<Dataset>(std::move(data)); }

Dataset own(SharedDataset data) {  // NOLINT(performance-unnecessary-value-param): it takes the caller's share
  if (data.use_count() > 1) return *data;
  return std::move(const_cast<Dataset&>(*data));  // `share` made it without const
}

Dataset copy_features(const Samples& samples, const Shape& shape, int first, int count) {
  const std::size_t size = shape.size();
  const std::size_t begin = first * size;
  const std::size_t end = begin + count * size;
  Dataset data;
  data.shape = shape;
  data.count = count;
  if (samples.bytes != nullptr) data.bytes.assign(samples.bytes + begin, samples.bytes + end);
  if (samples.floats != nullptr) data.floats.assign(samples.floats + begin, samples.floats + end);
  const auto bad = std::ranges::find_if(data.floats, [](float value) { return !std::isfinite(value); });
  if (bad != data.floats.end()) {
    throw InputError(fmt::format("sample {} holds {}, which is not a finite number",
                                 first + (bad - data.floats.begin()) / size + 1, *bad));
  }
  return data;
}

Dataset select(const Dataset& data, std::span<const int> samples) {
  return {.shape = data.shape,
          .count = static_cast<int>(samples.size()),
          .bytes = select_rows(data.bytes, data.shape.size(), samples),
          .floats = select_rows(data.floats, data.shape.size(), samples),
          .labels = select_rows(data.labels, 1, samples),
          .classes = data.classes,
          .targets = select_rows(data.targets, data.target_width, samples),
          .target_width = data.target_width,
          .column_names = data.column_names,
          .target_name = data.target_name};
}

void keep_first(Dataset& data, int count) {
  if (count >= data.count) return;
  const auto shorten = [&](auto& values) { values.resize(values.size() / data.count * count); };
  shorten(data.bytes);
  shorten(data.floats);
  shorten(data.labels);
  shorten(data.targets);
  data.count = count;
}

Dataset hold_out(Dataset& data, int count) {
  constexpr std::uint64_t kHoldOutStream = ~std::uint64_t{0};
  Random random(0, kHoldOutStream);
  std::vector<int> held;
  std::vector<int> kept;
  for (int sample = 0; sample < data.count; ++sample) {
    const int wanted = count - static_cast<int>(held.size());
    (random.between(0, data.count - sample - 1) < wanted ? held : kept).push_back(sample);
  }
  Dataset result = select(data, held);
  data = select(data, kept);
  return result;
}

}  // namespace nnladder
