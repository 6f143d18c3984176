#pragma once

#include <cstdint>
#include <vector>

#include "common/cuda/runtime.hpp"
#include "common/train/job.hpp"

namespace nnladder::cuda {

enum class HostMemory : std::uint8_t { kPageable, kPinned };

// The bytes of one sample, as it is stored.
struct SampleSize {
  std::size_t features;
  std::size_t targets;
  std::shared_ptr<const Expansion> expansion;

  static SampleSize of(const PredictorSpec& spec);
  static SampleSize of(const Job& job);
};

// Carries one batch to the device in one copy: its targets, then its features as the data set has them.
// Pinned memory is read until the copy is done; pageable memory is free again on return.
class BatchBuffer {
 public:
  BatchBuffer(SampleSize size, int rows, HostMemory kind, DeviceMemory& memory);

  // Collects the batch on the host and starts the copy. The result's rows are in the batch's order.
  Samples send(const Samples& all, const Batch& batch, cudaStream_t stream);

  // The same for the features of consecutive samples, which several threads can collect.
  Samples send_features(const Samples& all, int first, int rows, int threads, cudaStream_t stream);

 private:
  std::uint8_t* host() { return pinned_ ? static_cast<std::uint8_t*>(pinned_.get()) : pageable_.data(); }
  Samples start_copy(const Samples& all, int rows, cudaStream_t stream);

  SampleSize size_;
  std::size_t features_offset_;
  std::vector<std::uint8_t> pageable_;
  PinnedMemory pinned_;
  std::uint8_t* device_ = nullptr;
  const InputRule* rules_ = nullptr;  // on the device
};

}  // namespace nnladder::cuda
