#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

// Has L2 get these values from DRAM, and does not wait for them.
template <class T>
__device__ void prefetch(const T* first, int count) {
  constexpr int kPerLine = 128 / sizeof(T);
  for (int i = 0; i < count; i += kPerLine) asm volatile("prefetch.global.L2 [%0];" ::"l"(first + i));
}

}  // namespace nnladder::cuda
