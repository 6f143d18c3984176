// Asynchronous copies from global to shared memory, from Ampere on.
#pragma once

#include "common/cuda/ptx/shared_memory.cuh"

namespace nnladder::cuda {

// Starts copying 16 bytes from global to shared memory, not through registers. A null source gives zeros.
// kKeepInL1 suits data that the block will read again.
template <bool kKeepInL1>
__device__ void cp_async(void* shared, const void* global) {
  const int bytes = global != nullptr ? 16 : 0;
  if constexpr (kKeepInL1) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(bytes)
                 : "memory");
  }
}

// The copies that this thread started since the last call become one group.
__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest kPending.
template <int kPending>
__device__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace nnladder::cuda
