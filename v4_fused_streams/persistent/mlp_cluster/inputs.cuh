// A batch's samples in shared memory, as the first layer's operand. A warp has up to kMostGroups groups of
// the inputs, each two halves of 16. In a tile, the even inputs of a half come before the odd ones.
//
// Bytes stay bytes until they are in a register. The 16 bits 0x00bb are a subnormal number: exactly bb *
// 2^-133 in BF16, and bb * 2^-24 in FP16. So one instruction turns four bytes into the even two and another
// into the odd two.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

// The factors that then keep everything in range. In BF16 it is the FP32 accumulators that would underflow,
// and in FP16 the partial sums that are made from them.
template <class T>
struct ByteScales {
  const Plan& plan;

  __device__ float operand() const {
    return plan.bytes && !kIsFp16<T> ? 0x1p90F : 1.0F;
  }  // whatever meets the samples
  __device__ float partial() const { return plan.bytes && kIsFp16<T> ? 0x1p16F : 1.0F; }
  // From an accumulator, or from a sum of partial sums, to the true value.
  __device__ float of_accumulator() const {
    return plan.bytes ? (kIsFp16<T> ? 0x1p24F : 0x1p43F) / 255 : 1.0F;
  }
  __device__ float of_partials() const { return plan.bytes ? (kIsFp16<T> ? 0x1p8F : 0x1p43F) / 255 : 1.0F; }
};

// A warp's halves are counted through all its groups.
__device__ inline int first_input(int warp, int half) {
  return (half / 2 * kWarps + warp) * kGroup + half % 2 * 16;
}
__device__ inline int input_in_half(int place_in_tile) { return place_in_tile % 8 * 2 + place_in_tile / 8; }

// 16 rows by one group, as loaded. With kTranspose, its halves come out as [input][row].
template <bool kBytes, bool kTranspose>
class InputGroup {
 public:
  __device__ void load(SharedAddress rows, int group) {
    const SharedTile<kDownFirst, kTranspose> first{rows};
    unrolled<kValueBytes>(
        [&](int i) { raw_[i] = (first + (group * kWarps * kValueBytes + i) * kGroup).load(); });
  }

  __device__ Tile<> half(int which) const {
    if (!kBytes) return raw_[which % kValueBytes];
    return tile_of<16, 16>([&](int down, int across) {
      const Word four = kTranspose ? raw_[0](which, across) : raw_[0](down, which);
      return (kTranspose ? down : across) == 0 ? four & 0x00ff00ffU : __byte_perm(four, 0, 0x4341);
    });
  }

 private:
  static constexpr int kValueBytes = kBytes ? 1 : 2;

  Tile<> raw_[kValueBytes];
};

// One warp's groups of one batch.
template <int kGroupsOfWarp, bool kBytes>
struct WarpInputs {
  static constexpr int kGroups = kGroupsOfWarp;
  template <bool kTranspose>
  using Group = InputGroup<kBytes, kTranspose>;

  const Plan& plan;
  const Thread& thread;
  int buffer;

  // Only the very last half can be missing, so for the others this costs nothing.
  __device__ bool has(int half) const {
    return half + 1 < 2 * kGroups || first_input(thread.warp, half) < plan.first.depth;
  }

  // Of the warp's first group. Rows beyond the buffer repeat the last.
  __device__ SharedAddress rows(int row_tile) const {
    const Chunk own = SharedTile<kDownFirst>::own();
    const int row = min(row_tile * kTileRows + own.row(), plan.rows - 1);
    return row * plan.row_bytes +
           (thread.base + buffer + thread.warp * kGroup * (kBytes ? 1 : 2) + own.across * kChunkBytes);
  }
};

// Calls work(WarpInputs), whose sizes are constants, so that its loops have no branches inside.
template <int kGroups = kMostGroups, class Work>
__device__ void with_warp_inputs(const Plan& plan, const Thread& thread, int buffer, const Work& work) {
  if constexpr (kGroups > 0) {
    if (first_input(thread.warp, 2 * kGroups - 2) >= plan.first.depth)
      return with_warp_inputs<kGroups - 1>(plan, thread, buffer, work);
  }
  plan.bytes ? work(WarpInputs<kGroups, true>{plan, thread, buffer})
             : work(WarpInputs<kGroups, false>{plan, thread, buffer});
}

}  // namespace nnladder::v4::cluster
