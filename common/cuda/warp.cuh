// Reductions over a warp's 32 lanes through shuffles. Every lane takes part and gets the result.
#pragma once

#include "common/cuda/launch.cuh"

namespace nnladder::cuda {

constexpr unsigned kAllLanes = 0xffffffffU;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarp); }

// With kStride > 1, only lanes that are a multiple of kStride apart add up. With kLanes < 32, each run of
// that many lanes has a result of its own.
template <int kStride = 1, int kLanes = kWarp, class T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int distance = kLanes / 2; distance >= kStride; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// The same for any other way to combine two values.
template <int kLanes = kWarp, class T, class Combine>
__device__ T warp_reduce(T value, const Combine& combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance >= 1; distance /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

}  // namespace nnladder::cuda
