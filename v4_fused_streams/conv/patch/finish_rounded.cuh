// The quick ways out for a tile, through rounded_tile.cuh.
#pragma once

#include "v4_fused_streams/conv/patch/rounded_tile.cuh"

namespace nnladder::v4::patch {

// Whether these take that epilogue.
template <class T, int kRows>
bool rounds_first(const Activate<T, kRows>& epilogue) {
  return is_relu_or_linear(epilogue.activation);
}
// A factor of 0 or 1 gives the same whether it comes before the rounding or after.
template <class T>
bool rounds_first(const PassBack<T>& epilogue) {
  return is_relu_or_linear(epilogue.activation) && epilogue.argmax == nullptr && epilogue.gain == 1;
}

template <class T, int kLines, bool kPooled>
class RoundedFinisher : RoundedTile<T, kLines, kPooled> {
  using Tile = RoundedTile<T, kLines, kPooled>;
  using Accumulators = float[4 * kLines];
  using Tile::pitch_;

 public:
  using Tile::Tile;

  __device__ void finish(const Accumulators& accumulators, const Activate<T, 1>& epilogue,
                         ForwardTotals& totals) const {
    const auto activated = activator(epilogue);
    Word words[2 * kLines];
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i)
      words[i] = activated({accumulators[2 * i], accumulators[2 * i + 1]}, i % 2);
    write(words, epilogue.output, nullptr);
    if (epilogue.winners.values != nullptr) write_winners(words, epilogue.winners);
    if (epilogue.moments.parts != nullptr) this->measure(words, totals);
  }

  // A thread holds two neighbouring pixels of every line, and so whole windows. The argmax travels beside the
  // values, in 16 bits too.
  __device__ void finish(const Accumulators& accumulators, const Activate<T, 4>& epilogue,
                         ForwardTotals& totals) const {
    const auto activated = activator(epilogue);
    typename Tile::AllWords words;
    for_each_line_of_windows([&](const auto rows) {
      const int line = rows.line;
      Word argmax[2] = {};
      unrolled<2>([&](int half) {
        words[2 * line + half] = activated(pooled(accumulators, rows, half, argmax[half]), half);
      });
      this->stage(2 * line, {words[2 * line], words[2 * line + 1], argmax[0], argmax[1]});
    });
    sync_warpgroup();  // the lines are staged
#pragma unroll
    for (int pair = 0; pair < ceil_div(Tile::kLines, 2); ++pair) {
      const int line = this->read_line(pair);
      const int offset = this->offset_of(line);
      if (offset < 0) continue;
      const Words argmax = this->read(2 * line + 1);
      store(reinterpret_cast<Word*>(epilogue.output + offset), this->read(2 * line));
      store(reinterpret_cast<Word*>(epilogue.argmax + offset),
            Pack<Word, 2>{__byte_perm(argmax[0], argmax[1], 0x6420),
                          __byte_perm(argmax[2], argmax[3], 0x6420)});
    }
    sync_warpgroup();  // they have been read, and may be overwritten
    if (epilogue.moments.parts != nullptr) this->measure(words, totals);
  }

  __device__ void finish(const Accumulators& accumulators, const PassBackToNorm<T>& epilogue,
                         BackwardTotals& totals) const {
    Word words[2 * kLines];
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i)
      words[i] = to_word<T>({accumulators[2 * i], accumulators[2 * i + 1]});
    if (epilogue.norm.input != nullptr) {
      write_and_add(
          words, epilogue.norm.skipped_gradient != nullptr ? epilogue.norm.total_gradient : epilogue.gradient,
          epilogue.norm, totals);
    } else {
      write(words, epilogue.gradient, epilogue.activation == Activation::kRelu ? epilogue.output : nullptr);
    }
  }

 private:
  static constexpr int kItems = kRoundedLines / 2;  // of 16 bytes, for each thread

  // Gives the word of two accumulators of a channel.
  template <int kRows>
  __device__ auto activator(const Activate<T, kRows>& epilogue) const {
    const Curve curve = Curve::of(Gate::kNone, epilogue.activation);
    const auto bias = [&](int half) { return epilogue.biases[min(this->own_channel(half), pitch_ - 1)]; };
    return [curve, biases = Pair{bias(0), bias(1)}](const Pair& sums, int half) {
      return to_word<T>({curve.value(sums[0] + biases[half]), curve.value(sums[1] + biases[half])});
    };
  }

  // Two rows of windows, which make a line of words. Only a constant can name a register, hence the types.
  template <int kSamples>
  struct WindowRows {
    int line;

    __device__ int line_of(int row, int down) const {
      const int index = 2 * line + row;
      return (index / kSamples * 2 + down) * kSamples + index % kSamples;
    }
  };

  template <int kSamples = 1, class Visit>
  __device__ __forceinline__ void for_each_line_of_windows(const Visit& visit) const {
    if constexpr (kSamples <= 4 && kLines % (2 * kSamples) == 0) {
      if (this->tiling_.samples() != kSamples) return for_each_line_of_windows<2 * kSamples>(visit);
      unrolled<kLines / 4>([&](int line) { visit(WindowRows<kSamples>{line}); });
    }
  }

  // Among the rounded values, which is how batch norm would have found them.
  __device__ void write_winners(const Word (&words)[2 * kLines], const Winners<T>& winners) const {
    const auto windows = this->windows();
    Word signs[2];
    unrolled<2>([&](int half) {
      signs[half] = winners.norm_weights[min(this->own_channel(half), pitch_ - 1)] < 0 ? 0x80008000U : 0;
    });
    for_each_line_of_windows([&](const auto rows) {
      const int line = rows.line;
      const auto best = [&](int half) {
        Word columns[2];
        unrolled<2>([&](int i) {
          columns[i] = larger(words[2 * rows.line_of(i, 0) + half] ^ signs[half],
                              words[2 * rows.line_of(i, 1) + half] ^ signs[half]);
        });
        return larger(__byte_perm(columns[0], columns[1], 0x5410),
                      __byte_perm(columns[0], columns[1], 0x7632)) ^
               signs[half];
      };
      this->stage(2 * line, {best(0), best(1), 0, 0});
    });
    sync_warpgroup();  // the lines are staged
    unrolled<ceil_div(kLines / 4, 2)>([&](int pair) {
      const int line = this->read_line(pair);
      if (const int offset = windows.offset_of(line); offset >= 0)
        store(reinterpret_cast<Word*>(winners.values + offset), this->read(2 * line));
    });
    sync_warpgroup();  // they have been read, and may be overwritten
  }

  // Of both halves. A NaN that this drops still reaches the statistics.
  __device__ static Word larger(Word a, Word b) {
    using Two = std::conditional_t<kIsFp16<T>, __half2, __nv_bfloat162>;
    return cuda::same_bits<Word>(__hmax2(cuda::same_bits<Two>(a), cuda::same_bits<Two>(b)));
  }

  // The largest of each of a word's two windows.
  template <class Rows>
  __device__ static Pair pooled(const Accumulators& accumulators, const Rows& rows, int half, Word& argmax) {
    Pair best;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Word taken = 0;
#pragma unroll
      for (int place = 0; place < 4; ++place) {
        const float value = accumulators[4 * rows.line_of(i, place / 2) + 2 * half + place % 2];
        if (place > 0 && !beats(value, best[i])) continue;
        best[i] = value;
        taken = place << 16 * i;
      }
      argmax |= taken;
    }
    return best;
  }

  __device__ void stage_lines(const Word (&words)[2 * kLines], int first) const {
#pragma unroll
    for (int line = first; line < min(first + kRoundedLines, kLines); line += 2)
      this->stage(line - first,
                  {words[2 * line], words[2 * line + 1], words[2 * line + 2], words[2 * line + 3]});
  }

  // If there are `outputs`, a value whose output is not above zero becomes zero.
  __device__ void write(const Word (&words)[2 * kLines], T* to, const T* outputs) const {
#pragma unroll
    for (int first = 0; first < kLines; first += kRoundedLines) {
      const int items = min(kItems, (kLines - first) / 2);
      int offsets[kItems];
      Words passed[kItems];
#pragma unroll
      for (int i = 0; i < items; ++i) {
        offsets[i] = this->offset_of(first + this->read_line(i));
        if (outputs != nullptr)
          passed[i] = load<4>(reinterpret_cast<const Word*>(outputs + max(offsets[i], 0)));
      }
      stage_lines(words, first);
      sync_warpgroup();  // the lines are staged
#pragma unroll
      for (int i = 0; i < items; ++i) {
        Words values = this->read(this->read_line(i));
#pragma unroll
        for (int j = 0; j < 4 && outputs != nullptr; ++j) values[j] &= __vcmpgts2(passed[i][j], 0);
        if (offsets[i] >= 0) store(reinterpret_cast<Word*>(to + offsets[i]), values);
      }
      sync_warpgroup();  // they have been read, and may be overwritten
    }
  }

  // The same, with the sums of the batch norm that takes this gradient. Its loop is not unrolled, since the
  // activation's code would outgrow the instruction cache.
  __device__ void write_and_add(const Word (&words)[2 * kLines], T* to, const NormSums<T>& norm,
                                BackwardTotals& totals) const {
    static_assert(kLines <= 2 * kRoundedLines);
    constexpr int kTogether = 4;
    stage_lines(words, 0);
    const int channel = min(this->read_channel(), pitch_ - 8);
    float scales[8];
    float shifts[8];
    float means[8];
    GradientSums sums[8] = {};
    unrolled<8>([&](int j) {
      const NormTerms& terms = norm.terms[channel + j];
      scales[j] = terms.scale, shifts[j] = terms.shift, means[j] = terms.mean;
    });
#pragma unroll 1
    for (int first = 0; first < kLines; first += 2 * kTogether) {
      int offsets[kTogether];
      Words inputs[kTogether];
      Words skipped[kTogether] = {};
      unrolled<kTogether>([&](int i) {
        offsets[i] = this->offset_of(first + this->read_line(i));
        inputs[i] = load<4>(reinterpret_cast<const Word*>(norm.input + max(offsets[i], 0)));
        if (norm.skipped_gradient != nullptr)
          skipped[i] = load<4>(reinterpret_cast<const Word*>(norm.skipped_gradient + max(offsets[i], 0)));
      });
      if (first == kRoundedLines) {
        sync_warpgroup();  // the lines before have been read
        stage_lines(words, kRoundedLines);
      }
      if (first % kRoundedLines == 0) sync_warpgroup();  // these are staged
      Words gradients[kTogether];
      unrolled<kTogether>([&](int i) {
        gradients[i] = this->read(first % kRoundedLines + this->read_line(i));
        if (norm.skipped_gradient != nullptr)
          unrolled<4>([&](int j) {
            gradients[i][j] = to_word<T>(to_pair<T>(gradients[i][j]) += to_pair<T>(skipped[i][j]));
          });
        offsets[i] >= 0 ? store(reinterpret_cast<Word*>(to + offsets[i]), gradients[i])
                        : void(gradients[i] = {});
      });
      norm.curve.with_constants([&](const Curve& curve) {
        unrolled<kTogether>([&](int i) {
          unrolled<8>([&](int j) {
            const float x = to_pair<T>(inputs[i][j / 2])[j % 2];
            const float dy = to_pair<T>(gradients[i][j / 2])[j % 2];
            sums[j].add(curve.passed_back(scales[j] * x + shifts[j], dy), x - means[j]);
          });
        });
      });
    }
    sync_warpgroup();  // all lines have been read, and may be overwritten
    totals.add(sums);
  }
};

}  // namespace nnladder::v4::patch
