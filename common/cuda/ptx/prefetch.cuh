#pragma once

#include "common/cuda/pack.cuh"

namespace nnladder::cuda {

// Has L2 get these values from DRAM, and does not wait for them.
template <class T>
__device__ void prefetch(const T* first, int count) {
  constexpr int kPerLine = 128 / sizeof(T);
  for (int i = 0; i < count; i += kPerLine) asm volatile("prefetch.global.L2 [%0];" ::"l"(first + i));
}

// For 16 bytes that will not be needed again soon: the caches drop them before anything else.
template <class Bytes>
__device__ Bytes load_streaming(const Bytes* from) {
  return same_bits<Bytes>(__ldcs(reinterpret_cast<const uint4*>(from)));
}
template <class Bytes>
__device__ void store_streaming(Bytes* to, const Bytes& bytes) {
  __stcs(reinterpret_cast<uint4*>(to), same_bits<uint4>(bytes));
}

}  // namespace nnladder::cuda
