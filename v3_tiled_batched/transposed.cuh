// v3.transposed
// Bottleneck: the input gradient sums over outputs, so its lanes read w[output][input] down a column: a
//             warp's request touches 32 sectors of memory where 4 would do.
// Remedy:     after each update, also store the weights transposed. The input gradient then reads rows.
// Benchmark:  epoch/mlp-wide:2048/v3.transposed
#pragma once

#include "common/limits.hpp"
#include "v3_tiled_batched/tiled.cuh"

namespace nnladder::v3 {

// transposed[channel][tap][output] = w[output][tap][channel]; a dense layer has one tap.
// A block owns a tile of one tap. It passes through shared memory so that both sides are coalesced.
template <class T>
__global__ void transpose_kernel(const T* w, int outputs, int taps, int channels, T* transposed) {
  __shared__ T tile[kTile][kTile + 1];
  const int first_channel = blockIdx.x * kTile;
  const int first_output = blockIdx.y * kTile;
  const int tap = blockIdx.z;
  for (int i = threadIdx.y; i < kTile; i += blockDim.y) {
    const int output = first_output + i;
    const int channel = first_channel + threadIdx.x;
    if (output < outputs && channel < channels)
      tile[i][threadIdx.x] = w[(output * taps + tap) * channels + channel];
  }
  __syncthreads();  // the tile is complete
  for (int i = threadIdx.y; i < kTile; i += blockDim.y) {
    const int output = first_output + threadIdx.x;
    const int channel = first_channel + i;
    if (output < outputs && channel < channels) {
      transposed[(channel * taps + tap) * outputs + output] = tile[threadIdx.x][i];
    }
  }
}

template <class T>
void transpose(const PackedLayer& layer, const T* w, T* transposed, cudaStream_t stream) {
  static_assert(limits::kLayerWidth / kTile <= 65535 && limits::kWindow * limits::kWindow <= 65535,
                "grid y and z");
  const int taps = layer.kernel * layer.kernel;
  const int channels = layer.depth / taps;
  const dim3 grid(ceil_div(channels, kTile), ceil_div(layer.out.pitch, kTile), taps);
  cuda::launch({"transpose", 2.0 * sizeof(T) * layer.weight_count()}, transpose_kernel<T>,
               {grid, dim3(kTile, cuda::kBlock / kTile), stream}, w, layer.out.pitch, taps, channels,
               transposed);
}

struct PreTransposed : Padded {
  static constexpr bool kKeepsTransposed = true;
};

}  // namespace nnladder::v3
