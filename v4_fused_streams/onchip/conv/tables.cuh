// The GEMMs' loops are bound by how many instructions they issue, so whatever takes a division is looked up
// in a table that the block builds first. Each has an entry or two beyond the end, for an odd last step.
#pragma once

#include "v4_fused_streams/onchip/conv/block.cuh"

namespace nnladder::v4::conv {

// For each chunk of a filter: where it lies in the input, in bytes from the pixel under the filter's corner.
__device__ inline int* chunk_table(const Level& level) { return &shared<int>(level.chunk_table); }

__device__ inline void build_chunk_table(const Level& level) {
  const int chunk = threadIdx.x;
  if (chunk >= level.chunks + 2) return;
  const auto [tap, part] = level.input.chunks.divide(chunk);
  const auto [ky, kx] = level.taps_across.divide(tap);
  chunk_table(level)[chunk] = ky * level.input.line_bytes + kx * level.input.pixel_bytes + part * kChunkBytes;
}

// For each tap and chunk of output channels, which is the input gradient's k.
struct alignas(8) ReverseEntry {
  int in_gradients;  // bytes from where an input pixel's first tap leads
  int in_filters;
};

__device__ inline ReverseEntry* reverse_table(const Level& level) {
  return &shared<ReverseEntry>(level.reverse_table);
}
__device__ inline int reverse_chunks(const Level& level) {
  return level.kernel * level.kernel * level.gradients.chunks.value();
}

__device__ inline void build_reverse_table(const Level& level) {
  const int chunk = threadIdx.x;
  if (chunk > reverse_chunks(level)) return;
  const auto [tap, part] = level.gradients.chunks.divide(min(chunk, reverse_chunks(level) - 1));
  const auto [ky, kx] = level.taps_across.divide(tap);
  reverse_table(level)[chunk] = {
      part * kChunkBytes - ky * level.gradients.line_bytes - kx * level.gradients.pixel_bytes,
      part * kPanel * level.filter_bytes + tap * level.input.chunks.value() * kChunkBytes};
}

// For each output pixel, which is the weight gradient's k. Both places count chunks, so that they fit one
// word.
struct PixelEntry {
  Word bits;

  __device__ int input_chunk() const { return bits & 0xffffU; }  // under the filter's corner
  __device__ int gradient_chunk() const { return bits >> 16U; }
};

__device__ inline PixelEntry* pixel_table(const Level& level) {
  return &shared<PixelEntry>(level.pixel_table);
}

__device__ inline void build_pixel_table(const Level& level, const Share& share) {
  const int pixels = share.count * area(level.outputs);
  for (int pixel = threadIdx.x; pixel < round_up(pixels, 16); pixel += kThreads) {
    const auto [image, y, x] = level.outputs.locate(min(pixel, pixels - 1));
    const Word input = level.input.at(image, y, x) / kChunkBytes;
    const Word gradient = (pixel < pixels ? level.gradients.inside(image, y, x) : kZeros) / kChunkBytes;
    pixel_table(level)[pixel] = {input | gradient << 16U};
  }
}

}  // namespace nnladder::v4::conv
