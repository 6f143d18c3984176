#pragma once

#include "common/cuda/ptx/bar.cuh"
#include "common/cuda/ptx/relaxed.cuh"
#include "v4_fused_streams/persistent/cnn/task.cuh"

namespace nnladder::v4::cnn {

// A barrier over the whole grid, in two halves, so that a block can do something useful between them. All
// threads call both, in turn, though not all from the same place.
class GridBarrier {
 public:
  __device__ explicit GridBarrier(unsigned* arrivals) : arrivals_(arrivals) {}

  __device__ void arrive() const {
    cuda::sync_all();  // the block's writes are made, so one thread can release them all
    if (threadIdx.x == kArrivingWarp * cuda::kWarp) cuda::increment_release(arrivals_);
  }

  __device__ void arrive_if(bool wanted) const {
    if (wanted) arrive();
  }

  __device__ void wait() const {
    if (uniform_warp_index() == kWaitingWarp) catch_up();
    cuda::sync_all();  // all that the block needs is written
  }

 private:
  // The waiting warp's part of a wait. That is not the one that arrives, which its fence holds up.
  __device__ void catch_up() const {
    const unsigned goal = kept().arrivals;
    const auto is_early = [&] { return static_cast<int>(cuda::load_acquire(arrivals_) - goal) < 0; };
#pragma unroll 1
    for (cuda::Patience patience; __any_sync(cuda::kAllLanes, is_early());) patience.wait();
    __syncwarp();  // all have read it
    if (lane_index() == 0) kept().arrivals = goal + gridDim.x;
  }

  unsigned* arrivals_;
};

}  // namespace nnladder::v4::cnn
