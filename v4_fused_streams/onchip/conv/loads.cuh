// Filling shared memory.
#pragma once

#include "common/cuda/ptx/cp_async.cuh"
#include "v4_fused_streams/onchip/conv/block.cuh"

namespace nnladder::v4::conv {

constexpr int kChunkValues = kChunkBytes / sizeof(Bf16);

__device__ inline void write_constants() {
  const int offset = sizeof(Word) * threadIdx.x;
  if (offset < kOnes + kChunkBytes) shared(offset) = offset < kOnes ? 0 : kPairOfOnes;
}

// The chunk of the batch that belongs at a place among the bordered pixels; null in the border.
__device__ inline const Bf16* source_of(const Images& images, const Bf16* batch, const Share& share,
                                        int pixel, int chunk) {
  const auto [image, y, x] = images.bordered.locate(pixel);
  const unsigned row = y - images.border;  // a negative number is a huge unsigned one
  const unsigned column = x - images.border;
  if (row >= static_cast<unsigned>(images.height) || column >= static_cast<unsigned>(images.width))
    return nullptr;
  const unsigned in_batch = ((share.first + image) * images.height + row) * images.width + column;
  return batch + (in_batch * images.chunks.value() + chunk) * kChunkValues;
}

// From [sample][y][x][channel] in global memory, with the border.
__device__ inline void start_loading(const Images& images, const Bf16* batch, const Share& share) {
  const int chunks_per_image = area(images.bordered) * images.chunks.value();
  const auto copy_all = [&](const auto& source) {
    for (int i = threadIdx.x; i < share.count * chunks_per_image; i += kThreads) {
      const auto [pixel, chunk] = images.chunks.divide(i);
      cuda::cp_async<false>(&shared(images.offset + pixel * images.pixel_bytes + chunk * kChunkBytes),
                            source(i, pixel, chunk));
    }
  };
  if (images.border == 0) {
    const Bf16* own = batch + share.first * chunks_per_image * kChunkValues;
    return copy_all([&](int i, int /*pixel*/, int /*chunk*/) { return own + i * kChunkValues; });
  }
  copy_all([&](int /*i*/, int pixel, int chunk) { return source_of(images, batch, share, pixel, chunk); });
}

__device__ inline void start_loading_filters(const Level& level, const Bf16* weights) {
  for (int i = threadIdx.x; i < level.pitch * level.chunks; i += kThreads) {
    const auto [filter, chunk] = level.filter_chunks.divide(i);
    cuda::cp_async<false>(&shared(level.filters + filter * level.filter_bytes + chunk * kChunkBytes),
                          weights + level.weights + i * kChunkValues);
  }
}

// This thread's own copies. A barrier must follow.
__device__ inline void finish_loading() {
  cuda::cp_async_commit();
  cuda::cp_async_wait<0>();
}

__device__ inline void clear(const Images& images, const Share& share) {
  for (int i = threadIdx.x * kChunkBytes; i < share.count * images.image_bytes; i += kThreads * kChunkBytes)
    cuda::store(&shared(images.offset + i), cuda::Pack<Word, 4>{});
}

}  // namespace nnladder::v4::conv
