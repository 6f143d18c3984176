// An n-dimensional array as a file holds it, and its meaning as features or as targets.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/data/dataset.hpp"
#include "common/data/task.hpp"
#include "common/file.hpp"

namespace nnladder {

struct ElementType {
  enum class Kind : std::uint8_t { kUnsigned, kSigned, kFloat };
  Kind kind = Kind::kUnsigned;
  int bytes = 1;
  bool big_endian = false;
};

using Dimensions = std::vector<std::int64_t>;  // row-major; the first counts samples

struct Array {
  std::string name;  // for messages
  ElementType type;
  Dimensions dimensions;
  Bytes data;

  double at(std::size_t index) const;
  std::size_t values_per_sample() const { return data.size() / type.bytes / dimensions[0]; }
};

// Throws InputError unless the dimensions are within the limits and `data` holds exactly that much.
void validate(const Array& array);

// Four dimensions are N x H x W x C if the last is at most 4, and otherwise N x C x H x W.
bool has_channels_last(const Dimensions& dimensions);
Shape sample_shape(const Dimensions& dimensions);
void move_channels_first(Dataset& data);

// Features only, with the channels first.
Dataset features_of(Array array);

// What further columns of whole numbers mean. One-hot rows are classes either way.
enum class ExtraColumns : std::uint8_t { kIgnore, kRefuse };

void attach_targets(Dataset& data, const Array& targets, const TaskRequest& request, ExtraColumns extra);

}  // namespace nnladder
