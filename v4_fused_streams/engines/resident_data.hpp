#pragma once

#include "common/cuda/runtime.hpp"
#include "common/data/dataset.hpp"

namespace nnladder::v4 {

// A whole data set in device memory, as it is stored: MNIST's bytes are 47 MB.
inline Samples make_resident(const Dataset& data, cuda::DeviceMemory& memory) {
  const auto copy = [&]<class T>(const std::vector<T>& values) {
    T* on_device = memory.zeros<T>(values.size());
    cuda::upload(on_device, values);
    return on_device;
  };
  return {copy(data.bytes),  copy(data.floats), copy(data.labels), copy(data.targets),
          data.shape.size(), data.outputs(),    data.byte_scale};
}

}  // namespace nnladder::v4
