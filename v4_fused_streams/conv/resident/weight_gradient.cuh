// A block's part of one level's weight gradient: channels by the filter's values, summed over its pixels. The
// chunk after the filter's last is ones, and so gives the bias gradient.
#pragma once

#include "common/cuda/ptx/bar.cuh"
#include "v4_fused_streams/conv/resident/input_gradient.cuh"

namespace nnladder::v4::conv {

struct PlainStores {
  template <int kSize>
  __device__ void operator()(float* to, const Pack<float, kSize>& values) const {
    store(to, values);
  }
};

// A warp's: kTiles times 16 of a slice's channels, by kGradientChunks of the filter.
template <class Cores, int kTiles>
class FilterGradient {
  static constexpr int kChannels = 16 * kTiles;
  static constexpr int kValues = 8 * kGradientChunks;
  // Both have a row for each pixel, and that is this GEMM's k.
  using Gradients = SharedTile<kAcrossFirst, kTransposed>;
  using Inputs = SharedTile<kDownFirst, kTransposed>;

 public:
  __device__ FilterGradient(const Level& level, const Slice& slice, int first_chunk)
      : level_(level), slice_(slice), first_chunk_(first_chunk) {}

  // Over every `splits`-th tile of pixels.
  __device__ void add_up(int split, int splits, const Share& share) {
    const int windows = share.count * area(level_.windows);
    const Chunk in_gradients = Gradients::own();
    const Chunk in_inputs = Inputs::own();
    const TileRow of_gradients(level_, level_.gradients, in_gradients.row());
    const TileRow of_inputs(level_, level_.input, in_inputs.row());
    Gradients channels[kTiles];
    unrolled<kTiles>([&](int i) {
      channels[i] = {share.address(slice_.panel(2 * i + in_gradients.across) * kChunkBytes)};
    });
    Inputs chunks[kValues / 16];
    int moves[kValues / 16];  // the chunk of ones is the same for all pixels
    unrolled<kValues / 16>([&](int i) {
      const int chunk = first_chunk_ + 2 * i + in_inputs.across;
      moves[i] = static_cast<int>(chunk < level_.chunks);
      chunks[i] = {share.address(moves[i] == 1 ? chunk_table(level_)[chunk] : kOnes)};
    });

    const WindowEntry* table = window_table(level_);
    const auto look_up = [&](int tile) {
      return Pack<int, 2>{table[of_gradients.window(tile)].gradient, table[of_inputs.window(tile)].corner};
    };
    const auto fetch = [&](int tile, const Pack<int, 2>& found) {
      const int gradient = of_gradients.window(tile) < windows ? of_gradients.offset(tile, found[0]) : kZeros;
      const int corner = of_inputs.offset(tile, found[1]);
      return Fetched{load_stacked<kChannels>([&](int i) { return channels[i] + gradient; }),
                     load_stacked<kValues>([&](int i) { return chunks[i] + corner * moves[i]; })};
    };
    pipelined(split, TileRow::tiles(level_, windows), splits, look_up, fetch,
              [&](const Fetched& fetched) { add_product<Cores>(sums_, fetched.gradients, fetched.inputs); });
  }

  // In the order of the level's parameters, through send(place, values).
  template <class Send>
  __device__ void write(float* to, const Send& send) const {
    const int depth = level_.chunks * 8;
    const int real_chunks = level_.chunks - first_chunk_;
    const int channel = slice_.first_channel() + own_row();
    float* weights = to + (channel * depth + first_chunk_ * 8 + own_column());
    float* biases = to + (level_.pitch * depth + channel);
#pragma unroll
    for (int panel = 0; panel < 2 * kTiles; ++panel, weights += kPanel * depth) {
      if (panel >= slice_.panels) break;
      unrolled<kGradientChunks>([&](int chunk) {
        if (chunk < real_chunks) send(weights + chunk * 8, sums_(panel, chunk));
      });
      const float bias = sums_(panel, kGradientChunks - 1)[0];  // every chunk beyond the last is ones
      if (real_chunks < kGradientChunks && leads_row()) send(biases + panel * kPanel, Pack<float, 1>{bias});
    }
  }

 private:
  struct Fetched {
    Tile<kChannels, 16> gradients;
    Tile<kValues, 16> inputs;
  };

  const Level& level_;
  Slice slice_;
  int first_chunk_;
  Sums<kChannels, kValues> sums_{};
};

// The warps take their turns from the last one down, since the input gradient's begin with the first. The
// first level has few chunks and many pixels, so there they share out the pixels too (split-K), and add up
// their parts in the scratch. With `frees_input`, nobody reads the level's input any more when it returns.
template <class Cores, class Stores>
__device__ __forceinline__ void level_gradient(const Level& level, bool frees_input, int scratch,
                                               const Share& share, float* partials) {
  const int count = level.parameters();
  const bool is_split = level.gradient_splits > 1;
  const int end = level.gradient_turns.value() * level.gradient_splits;
  const auto meet = [&] {
    if (is_split || frees_input)
      cuda::sync_all();  // nobody still reads the input, or what lies under the scratch
  };
  const auto take_turn = [&]<int kTiles>(std::integral_constant<int, kTiles>, int number) {
    const auto [split, turn] = level.gradient_turns.divide(number);
    const int slice_bits = Slice::count_in(level.pitch) - 1;
    FilterGradient<Cores, kTiles> own(level, Slice::number(turn & slice_bits, level.pitch),
                                      (turn >> slice_bits) * kGradientChunks);
    own.add_up(split, level.gradient_splits, share);
    if (number + kWarps >= end) meet();
    is_split ? own.write(&shared<float>(scratch) + split * count, PlainStores())
             : own.write(partials + level.weights, Stores());
  };
  if (kWarps - 1 - share.warp >= end) meet();
#pragma unroll 1
  for (int number = kWarps - 1 - share.warp; number < end; number += kWarps) {
    level.pitch <= 16 ? take_turn(std::integral_constant<int, 1>(), number)
                      : take_turn(std::integral_constant<int, 2>(), number);
  }
  if (!is_split) return;

  __syncthreads();  // all parts are written
  const Stores send{};
#pragma unroll 1
  for (int i = 2 * threadIdx.x; i < count; i += 2 * kThreads) {
    Pair sum{};
#pragma unroll 4
    for (int split = 0; split < level.gradient_splits; ++split)
      sum += load<2>(&shared<float>(scratch) + split * count + i);
    send(partials + level.weights + i, sum);
  }
}

}  // namespace nnladder::v4::conv
