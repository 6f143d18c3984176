// A barrier over the whole grid, as a counter in global memory. It takes several trips to L2, so it comes in
// two halves, and a block does something useful between them. A cooperative launch makes all blocks resident.
#pragma once

#include "v4_fused_streams/tiles/warp.cuh"

namespace nnladder::v4 {

struct GridBarrier {
  unsigned* arrivals;  // 0 at the launch; it may wrap around

  // By one thread, behind a barrier over its block, all of whose writes it then releases.
  __device__ void arrive() const { cuda::increment_release(arrivals); }

  // By one warp, before a barrier over its block: until there have been that many arrivals. With kDozes, the
  // wait is a long one, and leaves L2 to the others.
  template <bool kDozes = false>
  __device__ void await(unsigned goal, cuda::Patience patience = cuda::Patience()) const {
#pragma unroll 1
    while (any_in_warp(static_cast<int>(cuda::load_acquire(arrivals) - goal) < 0))
      kDozes ? patience.doze() : patience.wait();
  }
};

}  // namespace nnladder::v4
