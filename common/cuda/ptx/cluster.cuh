// Hopper's clusters: blocks that run at the same time, and reach each other's shared memory.
#pragma once

#include "common/cuda/ptx/tma.cuh"

namespace nnladder::cuda {

// The address, in the cluster's shared memory, of the same place in another block.
__device__ inline std::uint32_t in_block(int rank, const void* local) {
  std::uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}

__device__ inline void cluster_barrier() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// The cluster's barrier in two halves, with work between them. Every thread calls both, in turn. After the
// wait, any block may overwrite the shared memory that the others used before they arrived.
__device__ inline void cluster_arrive() {
  fence_proxy_async_shared();
#if NNL_SHARED_FENCES
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// Stores words at the same place in block `rank`, and counts their bytes on that block's barrier. The
// sender does not wait, and the data is its own signal: one trip, where a store and a barrier make three.
template <int kWords>
__device__ void send(int rank, void* place, const std::uint32_t (&words)[kWords], Barrier& barrier) {
  const std::uint32_t to = in_block(rank, place);
  const std::uint32_t counter = in_block(rank, &barrier);
  if constexpr (kWords == 1) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to),
                 "r"(words[0]), "r"(counter)
                 : "memory");
  } else if constexpr (kWords == 2) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1,%2}, [%3];" ::"r"(to),
        "r"(words[0]), "r"(words[1]), "r"(counter)
        : "memory");
  } else {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(
            to),
        "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(counter)
        : "memory");
  }
}

}  // namespace nnladder::cuda
