// The barriers of a multistage pipeline that TMA fills. Its loads are numbered, and take the stages in turn.
#pragma once

#include "common/cuda/ptx/tma.cuh"
#include "v4_fused_streams/tiles/warp.cuh"

namespace nnladder::v4 {

template <class Stage, int kStages>
class TmaPipeline {
 public:
  // By one thread, before a barrier over the block.
  __device__ void init(int reading_warps) {
    for (int stage = 0; stage < kStages; ++stage) {
      filled_[stage].init(1);
      emptied_[stage].init(reading_warps);
    }
    cuda::fence_proxy_async_shared();
  }

  // By the one thread that fetches: waits for room, and calls copy(stage, barrier) to bring that many bytes.
  template <class Copy>
  __device__ void fill(unsigned load, int bytes, const Copy& copy) {
    const unsigned stage = load % kStages;
    if (load >= kStages) emptied_[stage].await(load / kStages - 1);
    filled_[stage].arrive_expecting(bytes);
    copy(stages_[stage], filled_[stage]);
  }

  // By each reading warp. The load before this one in the same stage must have arrived.
  __device__ const Stage& await(unsigned load) { return await(Cursor::at(load)); }
  __device__ void release(unsigned load) { release(Cursor::at(load)); }

  // The same for a reader that takes consecutive loads and has no time to divide.
  struct Cursor {
    unsigned stage;
    unsigned round;

    __device__ static Cursor at(unsigned load) { return {load % kStages, load / kStages}; }
    __device__ Cursor previous() const {
      return stage == 0 ? Cursor{kStages - 1, round - 1} : Cursor{stage - 1, round};
    }
    __device__ Cursor next() const {
      return stage == kStages - 1 ? Cursor{0, round + 1} : Cursor{stage + 1, round};
    }
  };
  __device__ const Stage& await(Cursor load) {
    filled_[load.stage].await(load.round);
    return stages_[load.stage];
  }
  __device__ void release(Cursor load) {
    if (leads_warp()) emptied_[load.stage].arrive();
  }
  __device__ const Stage& first_stage() const { return stages_[0]; }

 private:
  alignas(1024) Stage stages_[kStages];  // the swizzle repeats after eight rows of 128 bytes
  cuda::Barrier filled_[kStages];
  cuda::Barrier emptied_[kStages];
};

}  // namespace nnladder::v4
