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

// TMA would otherwise fetch the description when the first box is asked for.
__device__ inline void tma_prefetch(const CUtensorMap& array) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&array) : "memory");
}

// Copies one box of an array to shared memory. `at` is its first value's place along each axis, innermost
// first.
template <int kAxes>
__device__ void tma_load(void* place, const CUtensorMap& array, const int (&at)[kAxes], Barrier& barrier) {
  // clang-format off
#define NNL_TMA_LOAD(axes, coordinates) \
  asm volatile("cp.async.bulk.tensor." axes ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates "}], [%2];" \
               :: "r"(shared_address(place)), "l"(&array), "r"(shared_address(&barrier)), \
                  "r"(at[0]), "r"(at[1]), "r"(at[2 % kAxes]), "r"(at[3 % kAxes]) : "memory")
  // clang-format on
  static_assert(kAxes >= 2 && kAxes <= 4);
  if constexpr (kAxes == 2) NNL_TMA_LOAD("2d", "%3,%4");
  if constexpr (kAxes == 3) NNL_TMA_LOAD("3d", "%3,%4,%5");
  if constexpr (kAxes == 4) NNL_TMA_LOAD("4d", "%3,%4,%5,%6");
#undef NNL_TMA_LOAD
}

// The same in im2col mode. `at` is the channel, x, y and sample of the first tap of the box's first pixel.
__device__ inline void tma_load_im2col(void* place, const CUtensorMap& pictures, const int (&at)[4], int kx,
                                       int ky, Barrier& barrier) {
  // clang-format off
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {%3,%4,%5,%6}], [%2], {%7,%8};"
               :: "r"(shared_address(place)), "l"(&pictures), "r"(shared_address(&barrier)),
                  "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),
                  "h"(static_cast<std::uint16_t>(kx)), "h"(static_cast<std::uint16_t>(ky)) : "memory");
  // clang-format on
}

}  // namespace nnladder::cuda
