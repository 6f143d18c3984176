// Stored tiles that follow each other in global memory, as this thread's pointer into them. A tile at a
// constant distance then costs no arithmetic.
#pragma once

#include "common/cuda/ptx/prefetch.cuh"
#include "v4_fused_streams/tiles/memory.cuh"

namespace nnladder::v4 {

// With kStreams, they are read and written once a step, and should not push other data out of the caches.
template <class Whole, bool kStreams = false>
class Cursor {
  using Part = typename Stored<Whole>::Part;
  static constexpr int kParts = sizeof(Whole) / sizeof(Part);

 public:
  __device__ __forceinline__ explicit Cursor(Stored<Whole>* first) : own_(first->own()) {}

  __device__ __forceinline__ Cursor operator+(int tiles) const {
    Cursor later = *this;
    later.own_ += std::int64_t{tiles} * kParts * cuda::kWarp;
    return later;
  }

  __device__ __forceinline__ Whole load() const {
    Part own[kParts];
    unrolled<kParts>([&](int i) {
      own[i] = kStreams ? cuda::load_streaming(own_ + i * cuda::kWarp) : own_[i * cuda::kWarp];
    });
    return same_bits<Whole>(own);
  }
  __device__ __forceinline__ void store(const Whole& tile) const {
    const auto own = same_bits<Pack<Part, kParts>>(tile);
    unrolled<kParts>([&](int i) {
      kStreams ? cuda::store_streaming(own_ + i * cuda::kWarp, own[i]) : void(own_[i * cuda::kWarp] = own[i]);
    });
  }

 private:
  Part* own_;
};

}  // namespace nnladder::v4
