#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

// __syncthreads(), for warps that reach it at different places in the code, which CUDA C++ does not allow.
__device__ inline void sync_all() { asm volatile("barrier.sync 0;" ::: "memory"); }

// A barrier for kThreads threads, which may reach it in different branches. Number 0 is __syncthreads'.
template <int kThreads>
__device__ void sync_some(int number = 1) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(kThreads) : "memory");
}

}  // namespace nnladder::cuda
