#include "common/formats/array.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/data/classes.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

float finite_at(const Array& array, std::size_t index) {
  const auto value = static_cast<float>(array.at(index));
  if (!std::isfinite(value)) {
    throw InputError(fmt::format("{}: sample {} holds {}, which is not a finite 32-bit number", array.name,
                                 index / array.values_per_sample() + 1, array.at(index)));
  }
  return value;
}

// Rows whose values a float would round, such as timestamps, become a table's columns until they are scaled.
void keep_exact(const Array& array, Dataset& data) {
  constexpr float kLargestSafe = 1 << 16;
  const bool is_float = array.type.kind == ElementType::Kind::kFloat && array.type.bytes == 4;
  if (is_float ||
      std::ranges::all_of(data.floats, [](float value) { return std::abs(value) < kLargestSafe; }))
    return;
  for (int c = 0; c < data.shape.channels; ++c) {
    Column& column = data.table.columns.emplace_back(Column{"", c});
    for (std::size_t at = c; at < data.floats.size(); at += data.shape.channels)
      column.numbers.push_back(array.at(at));
  }
  data.floats = {};
}

template <class T>
void move_channels_first(std::vector<T>& values, const Shape& shape) {
  const int pixels = shape.height * shape.width;
  std::vector<T> image(shape.size());
  for (std::size_t first = 0; first < values.size(); first += image.size()) {
    std::copy_n(&values[first], image.size(), image.begin());
    for (int c = 0; c < shape.channels; ++c) {
      for (int i = 0; i < pixels; ++i) values[first + c * pixels + i] = image[i * shape.channels + c];
    }
  }
}

}  // namespace

double Array::at(std::size_t index) const {
  std::uint64_t bits = 0;
  for (int i = 0; i < type.bytes; ++i) {
    bits = bits << 8U | data[index * type.bytes + (type.big_endian ? i : type.bytes - 1 - i)];
  }
  if (type.kind == ElementType::Kind::kUnsigned) return static_cast<double>(bits);
  if (type.kind == ElementType::Kind::kSigned) {
    const int unused = 64 - 8 * type.bytes;
    return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
  }
  return type.bytes == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                         : std::bit_cast<double>(bits);
}

void validate(const Array& array) {
  const Dimensions& dimensions = array.dimensions;
  const std::string shape = fmt::format("{}", fmt::join(dimensions, "x"));
  if (dimensions.empty() || dimensions.size() > 4) {
    throw InputError(fmt::format("{}: has {} dimensions; 1 to 4 can be read", array.name, dimensions.size()));
  }
  double values = 1;
  for (const std::int64_t dimension : dimensions) values *= static_cast<double>(dimension);
  if (values == 0) throw InputError(fmt::format("{}: holds no samples (its shape is {})", array.name, shape));
  const double promised = values * array.type.bytes;
  if (promised != static_cast<double>(array.data.size())) {
    throw InputError(
        fmt::format("{}: the header promises {} values in {:.0f} bytes, but the file holds {}{}", array.name,
                    shape, promised, array.data.size(),
                    promised > static_cast<double>(array.data.size()) ? "; is it cut off?" : ""));
  }
  if (dimensions[0] > limits::kSamples || array.values_per_sample() > limits::kValuesPerSample) {
    throw InputError(fmt::format("{}: its shape {} is beyond the limit of {} samples of {} values",
                                 array.name, shape, limits::kSamples, limits::kValuesPerSample));
  }
}

bool has_channels_last(const Dimensions& dimensions) { return dimensions.size() == 4 && dimensions[3] <= 4; }

Shape sample_shape(const Dimensions& dimensions) {
  const std::vector<int> sides(dimensions.begin() + 1, dimensions.end());
  if (sides.size() < 2) return {sides.empty() ? 1 : sides[0], 1, 1};
  if (sides.size() == 2) return {1, sides[0], sides[1]};
  return has_channels_last(dimensions) ? Shape{sides[2], sides[0], sides[1]}
                                       : Shape{sides[0], sides[1], sides[2]};
}

void move_channels_first(Dataset& data) {
  if (data.shape.channels == 1) return;
  move_channels_first(data.bytes.edit(), data.shape);
  move_channels_first(data.floats.edit(), data.shape);
}

Dataset features_of(Array array) {
  Dataset data;
  data.count = static_cast<int>(array.dimensions[0]);
  data.shape = sample_shape(array.dimensions);
  if (array.type.kind == ElementType::Kind::kUnsigned && array.type.bytes == 1) {
    data.bytes = std::move(array.data);
  } else {
    data.floats.edit().resize(array.data.size() / array.type.bytes);
    for (std::size_t i = 0; i < data.floats.size(); ++i) data.floats.edit()[i] = finite_at(array, i);
  }
  if (array.dimensions.size() > 2 && are_widened_bytes(std::span<const float>(data.floats))) {
    data.bytes.edit().assign(data.floats.begin(), data.floats.end());
    data.floats = {};
  }
  if (data.shape.is_vector() && array.type.bytes > 1) keep_exact(array, data);
  if (has_channels_last(array.dimensions)) move_channels_first(data);
  return data;
}

void attach_targets(Dataset& data, const Array& targets, const TaskRequest& request, ExtraColumns extra) {
  if (targets.dimensions[0] != data.count) {
    throw InputError(
        fmt::format("{}: holds {} labels for {} images", targets.name, targets.dimensions[0], data.count));
  }
  const std::size_t width = targets.values_per_sample();
  std::vector<float> values(data.count * width);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = finite_at(targets, i);
  const bool whole = std::ranges::all_of(values, [](float value) { return value == std::floor(value); });
  std::vector<std::string> names;
  for (auto row = values.begin(); row != values.end() && width > 1; row += width) {
    const auto one = std::find(row, row + width, 1.0F);
    if (one == row + width || static_cast<std::size_t>(std::count(row, row + width, 0.0F)) + 1 != width)
      break;
    names.push_back(std::to_string(one - row));
  }
  if (names.size() == static_cast<std::size_t>(data.count)) return set_labels(data, names);
  std::vector<double> exact(data.count);  // of the first column
  for (std::size_t i = 0; i < exact.size(); ++i) exact[i] = targets.at(i * width);
  const TargetHint hint = !data.bytes.empty()      ? TargetHint::kPictures
                          : data.shape.is_vector() ? TargetHint::kNone
                                                   : TargetHint::kClassName;
  if (!whole || task_of(exact, request, hint, targets.name) == Task::kRegression) {
    if (width == 1) data.table.targets = std::move(exact);
    data.targets = std::move(values);
    data.target_width = static_cast<int>(width);
    return;
  }
  if (width > 1 && extra == ExtraColumns::kRefuse) {
    throw InputError(fmt::format("{}: has {} labels a sample; multi-label targets cannot be trained on",
                                 targets.name, width));
  }
  names.resize(data.count);
  for (std::size_t i = 0; i < names.size(); ++i) {
    constexpr double kFitsAnInt = 1e9;  // which is far quicker to write
    names[i] = std::abs(exact[i]) < kFitsAnInt ? std::to_string(static_cast<int>(exact[i]))
                                               : fmt::format("{:.0f}", exact[i]);
  }
  set_labels(data, names);
}

}  // namespace nnladder
