// Hopper's asynchronous barriers.
#pragma once

#include "common/cuda/ptx/shared_memory.cuh"
#include "common/cuda/target.cuh"

namespace nnladder::cuda {

// A macro, because the order and scope are part of the instruction's name.
// clang-format off
#define NNL_AWAIT(order, phase) \
  for (std::uint32_t done = 0; done == 0;) \
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity" order ".shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" \
                 : "=r"(done) : "r"(shared_address(this)), "r"((phase) & 1U) : "memory")
// clang-format on

// An mbarrier in shared memory. A phase ends when a set number of arrivals have happened and all the bytes
// that they announced have landed. Waiters only know a phase by its parity, so none may fall two behind.
class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void await(unsigned phase) { NNL_AWAIT(".acquire.cta", phase); }
  // The same, for bytes that other blocks send.
  __device__ void receive(unsigned phase) {
#if NNL_SHARED_FENCES
    NNL_AWAIT(".relaxed.cluster", phase);
    asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
#else
    NNL_AWAIT(".acquire.cluster", phase);
#endif
  }

 private:
  std::uint64_t state_;
};

#undef NNL_AWAIT

}  // namespace nnladder::cuda
