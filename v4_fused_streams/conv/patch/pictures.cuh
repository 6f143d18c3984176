// What both kernels need to fetch their tiles, and to judge whether they are worth launching.
#pragma once

#include "common/cuda/ptx/bar.cuh"
#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/cuda/ptx/wgmma.cuh"
#include "v4_fused_streams/conv/patch/convolutions.cuh"
#include "v4_fused_streams/conv/patch/tiling.hpp"
#include "v4_fused_streams/gemm/pipeline.cuh"
#include "v4_fused_streams/gemm/tensor_map.hpp"

namespace nnladder::v4::patch {

__device__ inline int warpgroup_thread() { return static_cast<int>(threadIdx.x % cuda::kWarpgroup); }
__device__ inline void sync_warpgroup() {
  cuda::sync_some<cuda::kWarpgroup>(1 + static_cast<int>(threadIdx.x / cuda::kWarpgroup));
}

// A batch of pictures, which TMA delivers as [row][sample][x][channel]. The zeros with which it fills in
// beyond their edges are the convolution's padding.
struct Pictures {
  CUtensorMap map;
  int origin;  // from a tile's corner to its box's, in y and in x

  static Pictures patches(const void* values, const Extent& extent, const Tiling& tiling, int origin) {
    return {boxes(values, extent, tiling, tiling.patch_rows(), tiling.patch_width(), tiling.patch_channels),
            origin};
  }
  static Pictures tiles(const void* values, const Extent& extent, const Tiling& tiling) {
    return {boxes(values, extent, tiling, tiling.rows, kLinePixels, kChannels), 0};
  }

  __device__ void fetch(void* place, const Corner& corner, int first_channel, cuda::Barrier& barrier) const {
    cuda::tma_load(place, map, {first_channel, corner.x + origin, corner.sample, corner.y + origin}, barrier);
  }

 private:
  static CUtensorMap boxes(const void* values, const Extent& extent, const Tiling& tiling, int rows,
                           int width, int channels) {
    return tensor_map(values, {{extent.pitch, 1, channels},
                               {extent.width, extent.pitch, width},
                               {tiling.pixels.samples, extent.size(), tiling.samples()},
                               {extent.height, extent.width * extent.pitch, rows}});
  }
};

// With a pool, only the pixels that its windows cover.
template <class T>
Pixels pixels_of(const Im2col<T>& matrix) {
  const int height = matrix.grid.height.value() << matrix.window_bits;
  const int width = matrix.grid.width.value() << matrix.window_bits;
  return {matrix.rows / (height * width), height, width, matrix.kernel.value()};
}

// These kernels always multiply whole tiles by 64 x 64 or 64 x 32 channels, on whole SMs. They beat mma.sync
// as long as a fair share of that is the convolution's own arithmetic. `line_taps` counts the busiest SM's
// lines times taps.
template <class Gemm>
bool pays(const Gemm& gemm, double line_taps, int channels, const StreamContext& context) {
  constexpr double kLeastShare = 0.3;
  const double multiplied = line_taps * kLinePixels * kChannels * channels * context.gpu->device.sm_count;
  return 1.0 * gemm.m() * gemm.n() * gemm.k() >= kLeastShare * multiplied;
}

}  // namespace nnladder::v4::patch
