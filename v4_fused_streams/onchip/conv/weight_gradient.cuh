// A block's part of one level's weight gradient: channels by the filter's values, summed over its pixels. The
// chunk after the filter's last is ones, and so gives the bias gradient.
#pragma once

#include "v4_fused_streams/onchip/conv/input_gradient.cuh"

namespace nnladder::v4::conv {

// Of a slice's channels by one pair of the filter's chunks.
struct PairGradient {
  static constexpr int kTiles = 4;

  Accumulator tiles[kTiles];  // [16 channels][chunk]

  template <class Cores>
  __device__ void add(const FragmentA (&gradients)[2], const FragmentBPair& inputs) {
#pragma unroll
    for (int i = 0; i < kTiles; ++i) mma_on<Cores>(tiles[i], gradients[i / 2], inputs[i % 2]);
  }

  // One of those tiles, into the Layout's order.
  __device__ static void write(const Level& level, int slice, int pair, int tile, const Accumulator& sum,
                               float* partials) {
    const int chunk = 2 * pair + tile % 2;
    float* weights = partials + level.weights;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int channel = slice * kSliceChannels + tile / 2 * 16 + half * 8 + lane_g();
      if (channel >= level.pitch) continue;
      if (chunk < level.chunks) {
        store(weights + (channel * level.chunks + chunk) * 8 + 2 * lane_t(), sum.row(half));
      } else if (chunk == level.chunks && lane_t() == 0) {
        weights[level.pitch * level.chunks * 8 + channel] = sum.row(half)[0];
      }
    }
  }
};

// How this lane finds its chunk of a pair under any pixel. The chunk of ones is the same for all pixels.
struct InputChunk {
  RowAddress at_first_pixel;
  int bytes_per_chunk;

  __device__ static InputChunk of(const Level& level, int pair, const Share& share) {
    const int chunk = 2 * pair + cuda::lane_index() / 16;
    const bool is_real = chunk < level.chunks;
    return {share.address(is_real ? chunk_table(level)[chunk] : kOnes), is_real ? kChunkBytes : 0};
  }
  __device__ RowAddress under(PixelEntry pixel) const {
    return at_first_pixel + pixel.input_chunk() * bytes_per_chunk;
  }
};

// For consecutive pairs, over every `splits`-th step of 16 pixels.
template <class Cores, int kPairs>
__device__ void add_over_pixels(PairGradient (&pairs)[kPairs], const Level& level, int slice, int first_pair,
                                int split, int splits, const Share& share) {
  const int steps = ceil_div(share.count * area(level.outputs), 16);
  InputChunk inputs[kPairs];
#pragma unroll
  for (int i = 0; i < kPairs; ++i) inputs[i] = InputChunk::of(level, first_pair + i, share);
  const Slice own = Slice::number(slice, level.pitch);
  const RowAddress channels[2] = {share.address(own.own_panel(0) * kChunkBytes),
                                  share.address(own.own_panel(1) * kChunkBytes)};
  const PixelEntry* table = pixel_table(level) + cuda::lane_index() % 16;
  PixelEntry next = table[16 * min(split, steps - 1)];
#pragma unroll 2
  for (int step = split; step < steps; step += splits) {
    const PixelEntry pixel = next;
    next = table[16 * min(step + splits, steps - 1)];
    const FragmentA gradients[2] = {load_a_transposed(channels[0] + pixel.gradient_chunk() * kChunkBytes),
                                    load_a_transposed(channels[1] + pixel.gradient_chunk() * kChunkBytes)};
    FragmentBPair values[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) values[i] = load_b_transposed(inputs[i].under(pixel));
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pairs[i].template add<Cores>(gradients, values[i]);
  }
}

// A warp takes two pairs at a time. If LevelBackward leaves enough warps idle, those do it all.
template <class Cores>
__device__ void level_gradient(const Level& level, const Share& share, float* partials) {
  constexpr int kPairs = 2;
  const int slices = Slice::count_in(level.pitch);
  const int busy = ceil_div(share.count * area(level.inputs), kBackwardPixels) *
                   Slice::count_in(level.input.chunks.value() * kPanel);
  const int first_warp = 4 * busy <= 3 * kWarps ? busy : 0;
  if (share.warp < first_warp) return;
  const int turns = level.chunks / (2 * kPairs) + 1;  // of a slice
  for (int turn = share.warp - first_warp; turn < slices * turns; turn += kWarps - first_warp) {
    const int slice = static_cast<int>(turn >= turns);
    const int first = kPairs * (turn - slice * turns);
    PairGradient pairs[kPairs] = {};
    add_over_pixels<Cores>(pairs, level, slice, first, 0, 1, share);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
#pragma unroll
      for (int tile = 0; tile < PairGradient::kTiles; ++tile)
        PairGradient::write(level, slice, first + i, tile, pairs[i].tiles[tile], partials);
    }
  }
}

// The first level has few chunks and many pixels, so the warps share out the pixels too (split-K), and add up
// their parts through shared memory.
template <class Cores>
__device__ void first_level_gradient(const Level& level, const Share& share, float* partials) {
  constexpr int kTiles = PairGradient::kTiles;
  const int pairs = level.chunks / 2 + 1;
  const int results = pairs * Slice::count_in(level.pitch);
  const int splits = kWarps / results;
  PairGradient own[1] = {};
  if (share.warp < results * splits)
    add_over_pixels<Cores>(own, level, static_cast<int>(share.warp % results >= pairs), share.warp % pairs,
                           share.warp / results, splits, share);
  const auto part = [](int warp, int tile) -> Accumulator& {
    return cuda::dynamic_shared<Accumulator>()[(warp * kTiles + tile) * cuda::kWarp + cuda::lane_index()];
  };
  __syncthreads();  // nobody still reads shared memory
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) part(share.warp, tile) = own[0].tiles[tile];
  __syncthreads();  // all parts are written
  for (int i = share.warp; i < kTiles * results; i += kWarps) {
    Accumulator sum{};
    for (int split = 0; split < splits; ++split) sum += part(split * results + i / kTiles, i % kTiles);
    PairGradient::write(level, static_cast<int>(i / kTiles >= pairs), i / kTiles % pairs, i % kTiles, sum,
                        partials);
  }
}

}  // namespace nnladder::v4::conv
