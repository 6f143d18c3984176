// One level forward: convolution, pool, bias and activation.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/onchip/conv/tables.cuh"

namespace nnladder::v4::conv {

// A warp takes 8 pool windows at a time, as two tiles: the windows' upper pixels and their lower ones, one
// side in rows 0 to 7 and the other in rows 8 to 15. So all four of a window's accumulators land in one lane.
// Windows 4 to 7 have their right side first, which spreads the rows over all banks.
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
        filters_{filter_row(0), filter_row(1)} {
    const float* biases = task.parameters + level_.weights + level_.pitch * level_.chunks * 8;
#pragma unroll
    for (int p = 0; p < kPanels; ++p) biases_[p] = load<2>(biases + first_channel(p));
  }

  __device__ void run() const {
    const int windows = share_.count * area(level_.windows);
    for (int first = slice_.warp * kWindows; first < windows; first += slice_.warps * kWindows) {
      const Results results = convolve(min(first + cuda::lane_index() % kWindows, windows - 1));
      if (first + lane_g() < windows) finish(results, first + lane_g());
    }
  }

 private:
  static constexpr int kWindows = 8;

  // Of two channels of one window.
  struct Pooled {
    Pair values;
    int argmax;  // a byte each: 0 to 3, in reading order
  };

  __device__ int first_channel(int panel) const {
    return (slice_.first_panel + panel) * kPanel + 2 * lane_t();
  }

  __device__ RowAddress filter_row(int pair) const {
    return share_.address(level_.filters +
                          (slice_.own_panel(pair) * kPanel + cuda::lane_index() % 8) * level_.filter_bytes);
  }

  // `window` is the one whose pixel this lane addresses.
  __device__ Results convolve(int window) const {
    const int lane = cuda::lane_index();
    const int chunks = level_.chunks;
    const int line_bytes = level_.input.line_bytes;
    const auto [image, y, x] = level_.windows.locate(window);
    const int side = (lane / 8 + lane / 4) % 2;
    const RowAddress corner = share_.address(level_.input.at(image, 2 * y, 2 * x + side));
    const int* offsets = chunk_table(level_) + lane / 16;
    Results results;
#pragma unroll 2
    for (int k = 0; k + 1 < chunks; k += 2) {
      const RowAddress upper = corner + offsets[k];
      results.template add<false>(upper, upper + line_bytes, filters_, (k + lane / 8 % 2) * kChunkBytes);
    }
    if (chunks % 2 == 1) {
      const RowAddress upper = corner + offsets[chunks - 1];
      const RowAddress zeros = share_.address(kZeros);
      results.template add<false>(lane < 16 ? upper : zeros, lane < 16 ? upper + line_bytes : zeros, filters_,
                                  (chunks - 1) * kChunkBytes);
    }
    return results;
  }

  // The first of equal values wins.
  __device__ static Pooled pool(const Accumulator& upper_pixels, const Accumulator& lower_pixels) {
    const bool left_comes_first = cuda::lane_index() < 16;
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
  __device__ void finish(const Results& results, int window) const {
    constexpr int kWordsPerPanel = kPanel / 2;
    const bool is_last = l_ + 1 == task_.plan.count;
    const auto [image, y, x] = level_.windows.locate(window);
    Word* next_input =
        &shared(task_.plan.levels[is_last ? l_ : l_ + 1].input.inside(image, y, x)) + first_channel(0) / 2;
    const int in_global = (share_.first * area(level_.windows) + window) * level_.pitch + first_channel(0);
    auto* outputs = reinterpret_cast<Word*>(task_.outputs[l_] + in_global);
    auto* argmax = reinterpret_cast<std::uint16_t*>(task_.argmax[l_] + in_global);
    with_activation(level_.activation, [&](Activation activation) {
#pragma unroll
      for (int p = 0; p < kPanels; ++p) {
        Pooled pooled = pool(results.tiles[0][p], results.tiles[1][p]);
        const Word word = to_word<typename Cores::Value>(
            activate_pack(activation, pooled.values += biases_[p], first_channel(p), level_.channels));
        if (!is_last) next_input[kWordsPerPanel * p] = word;
        outputs[kWordsPerPanel * p] = word;
        argmax[kWordsPerPanel * p] = pooled.argmax;
      }
    });
  }

  Slice slice_;
  const Task& task_;
  int l_;
  const Level& level_;
  const Share& share_;
  RowAddress filters_[2];
  Pair biases_[kPanels];
};

}  // namespace nnladder::v4::conv
