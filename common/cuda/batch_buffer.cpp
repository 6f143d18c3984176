#include "common/cuda/batch_buffer.hpp"

#include <cstring>
#include <stdexcept>

namespace nnladder::cuda {
namespace {

constexpr std::size_t kAlignment = 256;

std::size_t feature_bytes_of(const Dataset& data) {
  return data.shape.size() * (data.bytes.empty() ? sizeof(float) : 1);
}

template <class T>
const T* if_present(const T* original, const std::uint8_t* copy) {
  return original != nullptr ? reinterpret_cast<const T*>(copy) : nullptr;
}

template <class A, class B>
const std::uint8_t* whichever(const A* a, const B* b) {
  return a != nullptr ? reinterpret_cast<const std::uint8_t*>(a) : reinterpret_cast<const std::uint8_t*>(b);
}

}  // namespace

BatchBuffer::BatchBuffer(const Dataset& like, int rows, HostMemory kind, DeviceMemory& memory)
    : feature_bytes_(feature_bytes_of(like)),
      target_bytes_(like.has_classes() ? sizeof(std::int32_t) : like.target_width * sizeof(float)),
      features_offset_(round_up(rows * target_bytes_, kAlignment)) {
  const std::size_t bytes = features_offset_ + rows * feature_bytes_;
  device_ = memory.zeros<std::uint8_t>(bytes);
  if (kind == HostMemory::kPinned) {
    pinned_ = allocate_pinned(bytes);
  } else {
    pageable_.resize(bytes);
  }
}

Samples BatchBuffer::send(const Dataset& data, const Batch& batch, cudaStream_t stream) {
  if (feature_bytes_of(data) != feature_bytes_) {
    throw std::invalid_argument("the samples are not stored like the training data");
  }
  std::uint8_t* host = pinned_ ? static_cast<std::uint8_t*>(pinned_.get()) : pageable_.data();
  const Samples all = data.samples();
  const std::uint8_t* features = whichever(all.bytes, all.floats);
  const std::uint8_t* targets = whichever(all.labels, all.targets);  // null if there is only input to predict
  for (int row = 0; row < batch.rows; ++row) {
    const std::size_t sample = batch.sample(row);
    std::memcpy(host + features_offset_ + row * feature_bytes_, features + sample * feature_bytes_,
                feature_bytes_);
    if (targets != nullptr)
      std::memcpy(host + row * target_bytes_, targets + sample * target_bytes_, target_bytes_);
  }
  copy_async(device_, host, features_offset_ + batch.rows * feature_bytes_, stream);
  return {if_present(all.bytes, device_ + features_offset_),
          if_present(all.floats, device_ + features_offset_),
          if_present(all.labels, device_),
          if_present(all.targets, device_),
          all.features,
          targets != nullptr ? all.outputs : 0};
}

}  // namespace nnladder::cuda
