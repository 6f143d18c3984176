#pragma once

#include "common/cuda/runtime.hpp"
#include "common/data/dataset.hpp"

namespace nnladder::v4 {

// A whole data set in device memory, as it is stored: MNIST's bytes are 47 MB.
inline Samples make_resident(const Dataset& data, cuda::DeviceMemory& memory, const cuda::Stream& stream) {
  const auto copy = [&](const auto& values) { return memory.copy_of(values, stream); };
  return {copy(data.bytes),  copy(data.floats), copy(data.labels), copy(data.targets),
          data.shape.size(), data.outputs(),    data.byte_scale};
}

}  // namespace nnladder::v4
