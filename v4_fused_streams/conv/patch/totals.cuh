// What a warpgroup adds up for batch norm. All its tiles have the same channels, so each thread keeps its own
// sums in registers until the last one, and few parts are left for the next kernel to add.
#pragma once

#include "v4_fused_streams/conv/patch/pictures.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4::patch {

// Of a tile's 64, the channel that this thread holds in the upper or lower half of its accumulators.
__device__ inline int held_channel(int half) {
  return warpgroup_thread() / cuda::kWarp * 16 + 8 * half + own_row();
}
// The first of the eight that it takes once they are transposed.
__device__ inline int transposed_channel() { return warpgroup_thread() % 8 * 8; }

// A warpgroup's place among those with the same channels.
struct TotalsPlace {
  int index;
  int count;
  int first_channel;
  int pitch;
};

// Going forward. Four lanes hold all of a channel's pixels, and share their shift.
struct ForwardTotals {
  ShiftedSums of_half[2] = {};
  int pixels = 0;

  template <class Epilogue>
  __device__ void store(const Epilogue& epilogue, const TotalsPlace& place) const {
    const MomentParts& to = epilogue.moments;
    if (to.parts == nullptr) return;
    unrolled<2>([&](int half) {
      const ShiftedSums& own = of_half[half];
      const ShiftedSums all{own.shift, cuda::warp_sum<1, 4>(own.sum), cuda::warp_sum<1, 4>(own.squares)};
      if (const int channel = place.first_channel + held_channel(half); leads_row() && channel < place.pitch)
        to.parts[place.index * place.pitch + channel] = pixels > 0 ? all.of(pixels) : Moments{};
    });
    if (blockIdx.x == 0 && threadIdx.x == 0) *to.count = place.count;
  }
};

// Going back. Each warp's are a part. Four of its lanes take the same eight channels, and each keeps two.
struct BackwardTotals {
  static constexpr int kParts = cuda::kWarpgroup / cuda::kWarp;

  GradientSums kept[2] = {};

  __device__ void add(const GradientSums (&of_tile)[8]) {
    unrolled<8>([&](int j) {
      const GradientSums all{cuda::warp_sum<8>(of_tile[j].dy), cuda::warp_sum<8>(of_tile[j].dy_by_distance)};
      GradientSums& own = kept[j % 2];
      if (j / 2 == cuda::lane_index() / 8) own = {own.dy + all.dy, own.dy_by_distance + all.dy_by_distance};
    });
  }

  template <class Epilogue>
  __device__ void store(const Epilogue& epilogue, const TotalsPlace& place) const {
    const int channel = place.first_channel + transposed_channel() + cuda::lane_index() / 8 * 2;
    if (epilogue.norm.input == nullptr || channel >= place.pitch) return;
    GradientSums* part =
        epilogue.norm.parts + (place.index * kParts + warpgroup_thread() / cuda::kWarp) * place.pitch;
    unrolled<2>([&](int j) { part[channel + j] = kept[j]; });
  }
};

}  // namespace nnladder::v4::patch
