// Hopper's Tensor Memory Accelerator (TMA), which copies whole blocks of memory for one thread.
#pragma once

#include <cuda.h>

#include "common/cuda/ptx/mbarrier.cuh"

namespace nnladder::cuda {

// Orders this thread's ordinary writes before what TMA does next.
__device__ inline void fence_proxy_async_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
__device__ inline void fence_proxy_async_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

// Copies from global memory to the same place in each block of the mask, counting on each one's barrier.
__device__ inline void tma_multicast(void* place, const void* global, int bytes, Barrier& barrier,
                                     std::uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, "
      "[%3], %4;" ::"r"(shared_address(place)),
      "l"(global), "r"(bytes), "r"(shared_address(&barrier)), "h"(blocks)
      : "memory");
}

// Copies one box of a matrix to shared memory; what lies beyond the matrix arrives as zeros.
__device__ inline void tma_load_2d(void* place, const CUtensorMap& matrix, int row, int column,
                                   Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2,%3}], "
      "[%4];" ::"r"(shared_address(place)),
      "l"(&matrix), "r"(column), "r"(row), "r"(shared_address(&barrier))
      : "memory");
}

}  // namespace nnladder::cuda
