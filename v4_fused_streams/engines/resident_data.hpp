#pragma once

#include "common/cuda/uploader.hpp"
#include "common/data/dataset.hpp"

namespace nnladder::v4 {

// A whole data set in device memory, as it is stored: MNIST's bytes are 47 MB. It arrives in the order of the
// uploader's stream.
inline Samples make_resident(const Dataset& data, cuda::DeviceMemory& memory, cuda::Uploader& uploader) {
  auto* bytes = memory.uninitialized<std::uint8_t>(data.bytes.size());
  auto* floats = memory.uninitialized<float>(data.floats.size());
  auto* labels = memory.uninitialized<std::int32_t>(data.labels.size());
  auto* targets = memory.uninitialized<float>(data.targets.size());
  const auto send = [&](auto* to, const auto& values) {
    if (to == nullptr) return to;  // nothing to send, or no room, which DeviceMemory::confirm reports
    uploader.send(to, std::as_bytes(std::span(values.data(), values.size())));
    return to + values.size();
  };
  send(bytes, data.bytes);
  float* next = floats;
  for_each_piece(data, [&](std::span<const float> piece) { next = send(next, piece); });
  send(labels, data.labels);
  send(targets, data.targets);
  return {bytes, floats, labels, targets, data.shape.size(), data.outputs(), data.byte_scale};
}

}  // namespace nnladder::v4
