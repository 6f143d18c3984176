#include "common/cuda/batch_buffer.hpp"

#include <cstring>

#include "common/parallel.hpp"

namespace nnladder::cuda {
namespace {

constexpr std::size_t kAlignment = 256;

template <class T>
const T* if_present(const T* original, const std::uint8_t* copy) {
  return original != nullptr ? reinterpret_cast<const T*>(copy) : nullptr;
}

template <class A, class B>
const std::uint8_t* whichever(const A* a, const B* b) {
  return a != nullptr ? reinterpret_cast<const std::uint8_t*>(a) : reinterpret_cast<const std::uint8_t*>(b);
}

// The features of consecutive samples.
void stage(const Samples& all, int first, int count, std::uint8_t* to, int threads) {
  if (all.bytes == nullptr) return read_floats(all, first, count, reinterpret_cast<float*>(to), threads);
  const std::size_t size = all.features;
  parallel_copy(to, all.bytes + first * size, count * size, threads);
}

}  // namespace

SampleSize SampleSize::of(const PredictorSpec& spec) {
  return {spec.model.stored_width() * (spec.bytes ? 1 : sizeof(float)), 0, spec.model.expansion};
}

SampleSize SampleSize::of(const Job& job) {
  return {of(job.predictor_spec()).features,
          job.data->has_classes() ? sizeof(std::int32_t) : job.data->target_width * sizeof(float),
          job.model.expansion};
}

BatchBuffer::BatchBuffer(SampleSize size, int rows, HostMemory kind, DeviceMemory& memory)
    : size_(std::move(size)), features_offset_(round_up(rows * size_.targets, kAlignment)) {
  const std::size_t bytes = features_offset_ + rows * size_.features;
  if (!size_.expansion->rules.empty()) rules_ = uploaded(size_.expansion->rules, memory);
  device_ = memory.zeros<std::uint8_t>(bytes);
  if (kind == HostMemory::kPinned) {
    pinned_ = allocate_pinned(bytes);
  } else {
    pageable_.resize(bytes);
  }
}

Samples BatchBuffer::send(const Samples& all, const Batch& batch, cudaStream_t stream) {
  std::uint8_t* to = host();
  const std::uint8_t* targets = whichever(all.labels, all.targets);  // null if there is only input to predict
  for (int row = 0; row < batch.rows; ++row) {
    const int sample = batch.sample(row);
    stage(all, sample, 1, to + features_offset_ + row * size_.features, 1);
    if (targets != nullptr)
      std::memcpy(to + row * size_.targets, targets + sample * size_.targets, size_.targets);
  }
  return start_copy(all, batch.rows, stream);
}

Samples BatchBuffer::send_features(const Samples& all, int first, int rows, int threads,
                                   cudaStream_t stream) {
  stage(all, first, rows, host() + features_offset_, threads);
  return start_copy(all, rows, stream);
}

Samples BatchBuffer::start_copy(const Samples& all, int rows, cudaStream_t stream) {
  copy_async(device_, host(), features_offset_ + rows * size_.features, stream);
  return {if_present(all.bytes, device_ + features_offset_),
          if_present(all.floats, device_ + features_offset_),
          if_present(all.labels, device_),
          if_present(all.targets, device_),
          all.features,
          all.outputs,
          all.byte_scale,
          rules_,
          all.stored_width};
}

}  // namespace nnladder::cuda
