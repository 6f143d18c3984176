#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

// __syncthreads(), for warps that reach it at different places in the code, which CUDA C++ does not allow.
__device__ inline void sync_all() { asm volatile("barrier.sync 0;" ::: "memory"); }

// __syncthreads() for the block's first kThreads threads alone.
template <int kThreads>
__device__ void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

}  // namespace nnladder::cuda
