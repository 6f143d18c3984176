#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/portable.hpp"

namespace nnladder {

// One sample, in PyTorch's order. A vector of n values is n x 1 x 1.
struct Shape {
  int channels = 1;
  int height = 1;
  int width = 1;

  NNL_HOST_DEVICE int size() const { return channels * height * width; }
  bool is_vector() const { return height == 1 && width == 1; }
  bool operator==(const Shape&) const = default;
};

std::string describe(const Shape& shape);  // "3x32x32", or "784" for a vector

// Samples as an engine reads them, in host or device memory. Of each pair of pointers, one is null.
struct Samples {
  const std::uint8_t* bytes = nullptr;
  const float* floats = nullptr;
  const std::int32_t* labels = nullptr;
  const float* targets = nullptr;
  int features = 0;
  int outputs = 0;

  template <class T>
  NNL_HOST_DEVICE T feature(int sample, int index) const {
    const std::size_t at = static_cast<std::size_t>(sample) * features + index;
    return bytes != nullptr ? static_cast<T>(bytes[at]) * static_cast<T>(1.0 / 255) : floats[at];
  }

  // A class reads as a one-hot vector, so that the losses know one kind of target.
  NNL_HOST_DEVICE float target(int sample, int index) const {
    if (labels != nullptr) return labels[sample] == index ? 1.0F : 0.0F;
    return targets[static_cast<std::size_t>(sample) * outputs + index];
  }
};

struct Dataset {
  Shape shape;
  int count = 0;

  // Features, [count][shape]: bytes, which the network sees divided by 255, or floats.
  std::vector<std::uint8_t> bytes;
  std::vector<float> floats;

  // Targets: indices into `classes`, or `target_width` real numbers a sample.
  std::vector<std::int32_t> labels;
  std::vector<std::string> classes;
  std::vector<float> targets;
  int target_width = 0;

  // From a table's header.
  std::vector<std::string> column_names{};
  std::string target_name{};

  bool has_classes() const { return !classes.empty(); }
  int outputs() const { return has_classes() ? static_cast<int>(classes.size()) : target_width; }
  Samples samples() const;
  void drop_targets();
};

// Plans, engines and the library's handles share data instead of copying it, so it never changes once shared.
using SharedDataset = std::shared_ptr<const Dataset>;
SharedDataset share(Dataset data);
Dataset own(SharedDataset data);  // without a copy, if nobody else holds it

inline bool is_byte(float value) {
  return value >= 0 && value <= 255 && value == static_cast<float>(static_cast<int>(value));
}

// A copy of the listed samples.
Dataset select(const Dataset& data, std::span<const int> samples);

// A copy of consecutive samples, without their targets. Throws InputError if a value is not finite.
Dataset copy_features(const Samples& samples, const Shape& shape, int first, int count);

// Drops all but the first `count` samples.
void keep_first(Dataset& data, int count);

// Moves `count` random samples out of `data`. Both parts keep their order. The choice has a fixed seed of its
// own, so that runs with different seeds, and later evaluations, are scored on the same unseen samples.
Dataset hold_out(Dataset& data, int count);

}  // namespace nnladder
