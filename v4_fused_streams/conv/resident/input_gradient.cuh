// One level backward: its input gradient, and on through the activation and pool of the level before.
#pragma once

#include "v4_fused_streams/conv/resident/tables.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4::conv {

// Each of a pool window's four pixels gets the gradient of the channels that it won, and zero for the others.
// `argmax` has a byte for each of the word's two channels.
__device__ inline Word share_of(int pixel, Word gradients, Word argmax) {
  // A byte-select pattern that repeats each channel's argmax twice, over a word with one byte set.
  return gradients & __byte_perm(0, 0xffU << 8 * pixel, (argmax & 0x0303U) * 0x11U + 0x4444U);
}

// k runs over the taps and this level's channels; the slice is one of the level before. A lane finishes
// pixel g of each eight, and of each panel two channels.
template <class Cores, int kPanels>
class LevelBackward {
  using T = typename Cores::Value;
  using Results = TwoTiles<Cores, kPanels>;

 public:
  __device__ LevelBackward(const Slice& slice, const Task& task, int l, const Share& share)
      : slice_(slice),
        argmax_(task.argmax[l - 1]),
        level_(task.plan.levels[l]),
        before_(task.plan.levels[l - 1]),
        share_(share),
        pixels_(share.count * area(before_.windows)),
        table_(window_table(before_)),
        filters_{filter_row(0), filter_row(1)} {}

  __device__ void run() const {
#pragma unroll 1
    for (int first = slice_.warp * kTurnPixels; first < pixels_; first += slice_.warps * kTurnPixels) {
      Word argmax[kEights] = {};  // fetched now, to arrive during the GEMM
      if (before_.pooled) {
#pragma unroll
        for (int i = 0; i < kEights; ++i)
          argmax[i] = fetch_argmax(min(first + 8 * i + lane_g(), pixels_ - 1));
      }
      const Results results = multiply(first);
      with_activation(known<Cores>(before_.activation), [&](Activation activation) {
#pragma unroll
        for (int i = 0; i < kEights; ++i) {
          const int pixel = first + 8 * i + lane_g();
          if (pixel < pixels_) pass_back(pixel, results.tiles[i / 2], i % 2, activation, argmax[i]);
        }
      });
    }
  }

 private:
  static constexpr int kEights = kTurnPixels / 8;
  static constexpr int kWordsPerPanel = kPanel / 2;

  __device__ int own_word() const { return kWordsPerPanel * slice_.first_panel + lane_t(); }  // in a pixel

  __device__ RowAddress filter_row(int pair) const {
    return share_.address(level_.filters + lane_index() % 8 * level_.filter_bytes +
                          slice_.own_panel(pair) * kChunkBytes);
  }

  __device__ Word fetch_argmax(int pixel) const {
    return *slice_.packed_argmax(argmax_, share_.first * area(before_.windows) + pixel, before_.pitch);
  }

  // Where the first tap leads from the pixel that this lane addresses in a tile.
  __device__ RowAddress corner_of(int first_pixel) const {
    return share_.address(table_[first_pixel + lane_index() % 16].first_tap * kChunkBytes);
  }

  __device__ Results multiply(int first_pixel) const {
    const int lane = lane_index();
    const int chunks = reverse_chunks(level_);
    const RowAddress corners[2] = {corner_of(first_pixel), corner_of(first_pixel + 16)};
    const RowAddress zeros = share_.address(kZeros);
    // In the gradients, lanes 16 to 31 address a step's second chunk; in the filters, every other eight do.
    const ReverseEntry* of_gradients = reverse_table(level_) + lane / 16;
    const ReverseEntry* of_filters = reverse_table(level_) + lane / 8 % 2;
    Results results;
    pipelined(
        0, round_up(chunks, 2) / 2, 1,
        [&](int step) {
          return ReverseEntry{of_gradients[2 * step].in_gradients, of_filters[2 * step].in_filters};
        },
        [&](int step, const ReverseEntry& entry) {
          const bool is_real = 2 * step < chunks - lane / 16;
          return Results::template fetch<true>(is_real ? corners[0] + entry.in_gradients : zeros,
                                               is_real ? corners[1] + entry.in_gradients : zeros, filters_,
                                               entry.in_filters);
        },
        [&](const auto& operands) { results.add(operands); });
    return results;
  }

  // Without a pool, the gradient replaces the value.
  __device__ void pass_back(int pixel, const Accumulator (&tile)[kPanels], int half, Activation activation,
                            Word argmax) const {
    const WindowEntry entry = table_[pixel];
    Word* values = &shared(entry.next_input * kChunkBytes) + own_word();
    Word dz[kPanels];
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      const Pair dy = tile[p].row(half);
      const Pair output = to_pair<T>(values[kWordsPerPanel * p]);
      dz[p] =
          to_word<T>({dy[0] * derivative(activation, output[0]), dy[1] * derivative(activation, output[1])});
    }
    if (!before_.pooled) {
#pragma unroll
      for (int p = 0; p < kPanels; ++p) values[kWordsPerPanel * p] = dz[p];
      return;
    }
#pragma unroll
    for (int place = 0; place < 4; ++place) {
      Word* to = &shared(entry.gradient * kChunkBytes + before_.gradients.in_window(place)) + own_word();
#pragma unroll
      for (int p = 0; p < kPanels; ++p) to[kWordsPerPanel * p] = share_of(place, dz[p], argmax >> 2 * p);
    }
  }

  Slice slice_;
  std::uint8_t* argmax_;
  const Level& level_;
  const Level& before_;
  const Share& share_;
  int pixels_;
  const WindowEntry* table_;
  RowAddress filters_[2];
};

}  // namespace nnladder::v4::conv
