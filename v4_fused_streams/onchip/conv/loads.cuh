// Filling shared memory.
#pragma once

#include "v4_fused_streams/onchip/conv/block.cuh"

namespace nnladder::v4::conv {

constexpr int kChunkValues = kChunkBytes / sizeof(Bits);

template <class T>
__device__ void write_constants() {
  const int offset = sizeof(Word) * threadIdx.x;
  if (offset < kOnes + kChunkBytes) shared(offset) = offset < kOnes ? 0 : kPairOfOnes<T>;
}

// The chunk of the batch that belongs at a place among the bordered pixels; null in the border.
__device__ inline const Bits* source_of(const Images& images, const Bits* batch, const Share& share,
                                        int pixel, int chunk) {
  const auto [image, y, x] = images.bordered.locate(pixel);
  const unsigned row = y - images.border;  // a negative number is a huge unsigned one
  const unsigned column = x - images.border;
  if (row >= static_cast<unsigned>(images.height) || column >= static_cast<unsigned>(images.width))
    return nullptr;
  const unsigned in_batch = ((share.first + image) * images.height + row) * images.width + column;
  return batch + (in_batch * images.chunks.value() + chunk) * kChunkValues;
}

// The block copies chunks 0 to count - 1, from source(i) to the offset place(i). Through registers, a thread
// has several loads on their way before it waits for the first.
template <class Copy, class Place, class Source>
__device__ void start_copies(int count, const Place& place, const Source& source) {
  constexpr int kTogether = Copy::kInRegisters ? 4 : 1;
#pragma unroll 1  // each of these runs once a launch, so its instructions cost more to fetch than to run
  for (int first = threadIdx.x; first < count; first += kTogether * kThreads) {
    Copy copies[kTogether];
#pragma unroll
    for (int j = 0, i = first; j < kTogether; ++j, i += kThreads) {
      if (i < count) copies[j].template start<false>(&shared(place(i)), source(i));
    }
#pragma unroll
    for (int j = 0, i = first; j < kTogether; ++j, i += kThreads) {
      if (i < count) copies[j].land(&shared(place(i)));
    }
  }
}

// From [sample][y][x][channel] in global memory, with the border.
template <class Copy>
__device__ void start_loading(const Images& images, const Bits* batch, const Share& share) {
  const int chunks_per_image = area(images.bordered) * images.chunks.value();
  const int count = share.count * chunks_per_image;
  const auto place = [&](int i) {
    const auto [pixel, chunk] = images.chunks.divide(i);
    return images.offset + pixel * images.pixel_bytes + chunk * kChunkBytes;
  };
  if (images.border == 0) {
    const Bits* own = batch + share.first * chunks_per_image * kChunkValues;
    return start_copies<Copy>(count, place, [&](int i) { return own + i * kChunkValues; });
  }
  start_copies<Copy>(count, place, [&](int i) {
    const auto [pixel, chunk] = images.chunks.divide(i);
    return source_of(images, batch, share, pixel, chunk);
  });
}

template <class Copy>
__device__ void start_loading_filters(const Level& level, const Bits* weights) {
  const auto place = [&](int i) {
    const auto [filter, chunk] = level.filter_chunks.divide(i);
    return level.filters + filter * level.filter_bytes + chunk * kChunkBytes;
  };
  start_copies<Copy>(level.pitch * level.chunks, place,
                     [&](int i) { return weights + level.weights + i * kChunkValues; });
}

// This thread's own copies. A barrier must follow.
template <class Copy>
__device__ void finish_loading() {
  Copy::commit();
  Copy::template wait<0>();
}

__device__ inline void clear(const Images& images, const Share& share) {
  for (int i = threadIdx.x * kChunkBytes; i < share.count * images.image_bytes; i += kThreads * kChunkBytes)
    cuda::store(&shared(images.offset + i), cuda::Pack<Word, 4>{});
}

}  // namespace nnladder::v4::conv
