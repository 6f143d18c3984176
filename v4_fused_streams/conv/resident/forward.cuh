// One level forward: convolution, pool, bias and activation.
#pragma once

#include "v4_fused_streams/conv/resident/tables.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4::conv {

// A warp takes two tiles at a time. With a pool, all four of a window's accumulators then land in one lane.
template <class Cores, int kPanels>
class LevelForward {
  using Results = TwoTiles<Cores, kPanels>;

 public:
  __device__ LevelForward(const Slice& slice, const Task& task, int l, const Share& share)
      : slice_(slice),
        task_(task),
        l_(l),
        level_(task.plan.levels[l]),
        share_(share),
        windows_(share.windows_of(level_, is_last())),
        table_(window_table(level_)),
        filters_{filter_row(0), filter_row(1)} {
    const float* biases = task.parameters + level_.weights + level_.pitch * level_.chunks * 8;
#pragma unroll
    for (int p = 0; p < kPanels; ++p) biases_[p] = load<2>(biases + first_channel(p));
  }

  // The common first level has a loop of its own, since the long sum leaves no registers for held filters.
  __device__ void run() const {
    if (first_tile() >= TileRow::tiles(level_, windows_.end)) return;
    if (level_.chunks <= 2 * kHeldSteps && known<Cores>(level_.activation) == Activation::kRelu) {
      const HeldFilters held = hold_filters();
      take_tiles([&](RowAddress first, RowAddress second, int tile) {
        finish_tiles(convolve(first, second, held), tile, Activation::kRelu);
      });
    } else {
      take_tiles([&](RowAddress first, RowAddress second, int tile) {
        const Results results = convolve(first, second);
        with_activation(known<Cores>(level_.activation),
                        [&](Activation one) { finish_tiles(results, tile, one); });
      });
    }
  }

 private:
  // A short filter, as most first levels have, stays in registers.
  static constexpr int kHeldSteps = 3;
  struct HeldFilters {
    FragmentB panels[kHeldSteps][kPanels];
    int offsets[kHeldSteps];
  };

  // Of two channels of one window.
  struct Pooled {
    Pair values;
    int argmax;  // a byte each: 0 to 3, in reading order
  };

  __device__ bool is_last() const { return l_ + 1 == task_.plan.count; }
  __device__ int first_tile() const { return (windows_.first >> (level_.pooled ? 2 : 4)) + 2 * slice_.warp; }

  // Calls take(corner in one tile, corner in the next, the first one's number) for this warp's.
  template <class Take>
  __device__ void take_tiles(const Take& take) const {
    const TileRow own(level_, level_.input, lane_index() % 16);
    const auto corner = [&](int of) { return share_.address(own.offset(of, table_[own.window(of)].corner)); };
    const int tiles = TileRow::tiles(level_, windows_.end);
#pragma unroll 1
    for (int tile = first_tile(); tile < tiles; tile += 2 * slice_.warps)
      take(corner(tile), corner(tile + 1), tile);
  }

  __device__ void finish_tiles(const Results& results, int tile, Activation activation) const {
    if (level_.pooled) {
      const int window = 4 * tile + lane_g();
      if (window < windows_.end)
        finish<true>(window, activation,
                     [&](int p) { return pool(results.tiles[0][p], results.tiles[1][p]); });
      return;
    }
#pragma unroll
    for (int i = 0; i < kTurnPixels / 8; ++i) {
      const int pixel = 16 * tile + 8 * i + lane_g();
      if (pixel < windows_.end)
        finish<false>(pixel, activation,
                      [&](int p) { return Pooled{results.tiles[i / 2][p].row(i % 2), 0}; });
    }
  }

  __device__ int first_channel(int panel) const {
    return (slice_.first_panel + panel) * kPanel + 2 * lane_t();
  }

  __device__ RowAddress filter_row(int pair) const {
    return share_.address(level_.filters +
                          (slice_.own_panel(pair) * kPanel + lane_index() % 8) * level_.filter_bytes);
  }

  // With zeros beyond the last chunk.
  __device__ HeldFilters hold_filters() const {
    const int lane = lane_index();
    HeldFilters held;
#pragma unroll
    for (int step = 0; step < kHeldSteps; ++step) {
      const int chunk = 2 * step + lane / 8 % 2;
      held.offsets[step] = chunk_table(level_)[min(2 * step + lane / 16, level_.chunks - 1)];
#pragma unroll
      for (int p = 0; p < kPanels; p += 2) {
        const FragmentBPair pair =
            load_b(chunk < level_.chunks ? filters_[p / 2] + chunk * kChunkBytes : share_.address(kZeros));
        held.panels[step][p] = pair[0];
        if (p + 1 < kPanels) held.panels[step][p + 1] = pair[1];
      }
    }
    return held;
  }

  __device__ Results convolve(RowAddress first_tile, RowAddress second_tile, const HeldFilters& held) const {
    Results results;
    const auto add = [&](int step, const FragmentA(&pixels)[2]) {
#pragma unroll
      for (int i = 0; i < 2 * kPanels; ++i)
        mma_on<Cores>(results.tiles[i % 2][i / 2], pixels[i % 2], held.panels[step][i / 2]);
    };
    FragmentA pixels[kHeldSteps][2];
#pragma unroll
    for (int i = 0; i < 2 * kHeldSteps; ++i)
      pixels[i / 2][i % 2] = load_a((i % 2 == 0 ? first_tile : second_tile) + held.offsets[i / 2]);
#pragma unroll
    for (int step = 0; step < kHeldSteps; ++step) add(step, pixels[step]);
    return results;
  }

  // Given where the filter's corner lies, for the pixel that this lane addresses in each tile.
  __device__ Results convolve(RowAddress first_tile, RowAddress second_tile) const {
    const int lane = lane_index();
    const int* offsets = chunk_table(level_) + lane / 16;
    const int end = level_.chunks - lane / 16;
    const RowAddress zeros = share_.address(kZeros);
    Results results;
    pipelined(
        0, round_up(level_.chunks, 2) / 2, 1, [&](int step) { return offsets[2 * step]; },
        [&](int step, int offset) {
          const bool is_real = 2 * step < end;
          return Results::template fetch<false>(
              is_real ? first_tile + offset : zeros, is_real ? second_tile + offset : zeros, filters_,
              min(2 * step + lane / 8 % 2, level_.chunks - 1) * kChunkBytes);
        },
        [&](const auto& operands) { results.add(operands); });
    return results;
  }

  // The first of equal values wins.
  __device__ static Pooled pool(const Accumulator& upper_pixels, const Accumulator& lower_pixels) {
    const bool left_comes_first = lane_index() < 16;
    Pooled pooled{};
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const Pair upper = upper_pixels.column(j);
      const Pair lower = lower_pixels.column(j);
      const float best_above = fmaxf(upper[0], upper[1]);
      const float best = fmaxf(best_above, fmaxf(lower[0], lower[1]));
      const Pair line = best_above == best ? upper : lower;
      const float left = left_comes_first ? line[0] : line[1];
      pooled.values[j] = best;
      pooled.argmax |= ((best_above == best ? 0 : 2) + static_cast<int>(left != best)) << 8 * j;
    }
    return pooled;
  }

  // Into global memory for the backward pass, and into shared memory for the next level.
  template <bool kPooled, class OfPanel>
  __device__ void finish(int window, Activation activation, const OfPanel& of_panel) const {
    constexpr int kWordsPerPanel = kPanel / 2;
    Word* next_input = &shared(table_[window].next_input * kChunkBytes) + first_channel(0) / 2;
    const int in_batch = share_.first * area(level_.windows) + window;
    const int in_global = in_batch * level_.pitch + first_channel(0);
    Word words[kPanels];
    int packed = 0;
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      Pooled pooled = of_panel(p);
      words[p] = to_word<typename Cores::Value>(
          activate_pack(activation, pooled.values += biases_[p], first_channel(p), level_.channels));
      packed |= pooled.argmax << 2 * p;
      if (kPooled && is_last())
        reinterpret_cast<std::uint16_t*>(task_.argmax[l_] + in_global)[kWordsPerPanel * p] = pooled.argmax;
    }
    const auto write = [&](Word* to) {
#pragma unroll
      for (int p = 0; p < kPanels; ++p) to[kWordsPerPanel * p] = words[p];
    };
    if (!is_last()) write(next_input);
    if (kPooled && !is_last()) *slice_.packed_argmax(task_.argmax[l_], in_batch, level_.pitch) = packed;
    if (task_.outputs[l_] != nullptr) write(reinterpret_cast<Word*>(task_.outputs[l_] + in_global));
  }

  Slice slice_;
  const Task& task_;
  int l_;
  const Level& level_;
  const Share& share_;
  Windows windows_;
  const WindowEntry* table_;
  RowAddress filters_[2];
  Pair biases_[kPanels];
};

}  // namespace nnladder::v4::conv
