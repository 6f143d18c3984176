#pragma once

#include <cstdint>
#include <vector>

#include "common/cuda/runtime.hpp"
#include "common/train/job.hpp"

namespace nnladder::cuda {

enum class HostMemory : std::uint8_t { kPageable, kPinned };

// Carries one batch to the device in one copy: its targets, then its features as the data set has them.
class BatchBuffer {
 public:
  BatchBuffer(const Dataset& like, int rows, HostMemory kind, DeviceMemory& memory);

  // Collects the batch on the host and starts the copy. Pinned memory is read until the copy is done;
  // pageable memory is free again on return. The result's rows are in the batch's order.
  Samples send(const Dataset& data, const Batch& batch, cudaStream_t stream);

 private:
  std::size_t feature_bytes_;  // of a sample
  std::size_t target_bytes_;
  std::size_t features_offset_;
  std::vector<std::uint8_t> pageable_;
  PinnedMemory pinned_;
  std::uint8_t* device_ = nullptr;
};

}  // namespace nnladder::cuda
