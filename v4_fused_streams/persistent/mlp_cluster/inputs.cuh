// A batch's samples in shared memory, as the first layer's operand. A warp has up to kMostGroups groups of
// the inputs, each two halves of 16. In a fragment, the even inputs of a half come before the odd ones.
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

__device__ inline int first_input(int warp, int group, int half) {
  return (group * kWarps + warp) * kGroup + half * 16;
}

// 16 rows by one group, as loaded. With kTransposed, its halves come out as [input][row].
template <bool kBytes, bool kTransposed>
class InputGroup {
 public:
  __device__ void load(RowAddress row, int group) {
#pragma unroll
    for (int i = 0; i < kValueBytes; ++i)
      raw_[i] = load_pieces<kTransposed>(row + (group * kWarps * kValueBytes + i) * kGroup);
  }

  __device__ FragmentA half(int which) const {
    FragmentA x = raw_[kBytes ? 0 : which];
    if constexpr (kBytes) {
      const PackedTile bytes = x.side(which);
      x = {{even_bytes(bytes.upper), even_bytes(bytes.lower)},
           {odd_bytes(bytes.upper), odd_bytes(bytes.lower)}};
    }
    return kTransposed ? x.with_corners_swapped() : x;
  }

 private:
  static constexpr int kValueBytes = kBytes ? 1 : 2;

  __device__ static Word even_bytes(Word four) { return four & 0x00ff00ffU; }
  __device__ static Word odd_bytes(Word four) { return __byte_perm(four, 0, 0x4341); }

  FragmentA raw_[kValueBytes];
};

// One warp's groups of one batch.
template <int kGroupsOfWarp, bool kBytes>
struct WarpInputs {
  static constexpr int kGroups = kGroupsOfWarp;
  template <bool kTransposed>
  using Group = InputGroup<kBytes, kTransposed>;

  const Plan& plan;
  const Thread& thread;
  int buffer;

  // Only the very last half can be missing, so for the others this costs nothing.
  __device__ bool has(int group, int half) const {
    return group + 1 < kGroups || half == 0 || first_input(thread.warp, group, half) < plan.first.depth;
  }

  // This lane's row of the warp's first group. Rows beyond the buffer repeat the last.
  __device__ RowAddress row_in(int row_tile) const {
    const int row = min(row_tile * kTileRows + cuda::lane_index() % 16, plan.rows - 1);
    return row * plan.row_bytes + (thread.base + buffer + thread.warp * kGroup * (kBytes ? 1 : 2) +
                                   cuda::lane_index() / 16 * kPieceRowBytes);
  }
};

// Calls work(WarpInputs), whose sizes are constants, so that its loops have no branches inside.
template <int kGroups = kMostGroups, class Work>
__device__ void with_warp_inputs(const Plan& plan, const Thread& thread, int buffer, const Work& work) {
  if constexpr (kGroups > 0) {
    if (first_input(thread.warp, kGroups - 1, 0) >= plan.first.depth)
      return with_warp_inputs<kGroups - 1>(plan, thread, buffer, work);
  }
  plan.bytes ? work(WarpInputs<kGroups, true>{plan, thread, buffer})
             : work(WarpInputs<kGroups, false>{plan, thread, buffer});
}

}  // namespace nnladder::v4::cluster
