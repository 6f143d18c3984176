// The quick way out for a tile with no pool, and with ReLU or no activation. The values are finished and
// rounded in the accumulators' own registers, so that only half as many bytes are transposed, by stmatrix,
// and a thread stores 16 of them at once.
#pragma once

#include "v4_fused_streams/conv/patch/pictures.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4::patch {

constexpr int kRoundedLines = 16;  // at a time

template <class T, int kLines>
class RoundedFinisher {
  using Accumulators = float[4 * kLines];
  using Words = Pack<Word, 4>;

 public:
  __device__ RoundedFinisher(const Tiling& tiling, const Corner& corner, int first_channel, int pitch,
                             void* staging)
      : tiling_(tiling),
        corner_(corner),
        first_channel_(first_channel),
        pitch_(pitch),
        staging_(static_cast<std::uint8_t*>(staging)),
        lines_(__ballot_sync(cuda::kAllLanes, has_line(cuda::lane_index()))) {}

  // Each returns false, and does nothing, if the epilogue has more to do.
  __device__ bool finish(const Accumulators& /*all*/, const Activate<T, 4>& /*pooling*/, int /*tile*/) const {
    return false;
  }

  __device__ bool finish(const Accumulators& accumulators, const Activate<T, 1>& epilogue, int tile) const {
    if (!is_relu_or_linear(epilogue.activation)) return false;
    const float least = epilogue.activation == Activation::kRelu ? 0 : -INFINITY;
    const auto bias = [&](int half) { return epilogue.biases[min(own_channel(half), pitch_ - 1)]; };
    const float biases[2] = {bias(0), bias(1)};
    Word words[2 * kLines];
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i) {
      Pair pair{accumulators[2 * i] + biases[i % 2], accumulators[2 * i + 1] + biases[i % 2]};
#pragma unroll
      for (float& value : pair.values) value = value < least ? least : value;
      words[i] = to_word<T>(pair);
    }
    write(words, epilogue.output, nullptr);
    if (epilogue.moments.parts != nullptr) measure(words, epilogue.moments, tile);
    return true;
  }

  // A factor of 0 or 1 gives the same whether it comes before the rounding or after.
  __device__ bool finish(const Accumulators& accumulators, const PassBack<T>& epilogue, int /*tile*/) const {
    if (!is_relu_or_linear(epilogue.activation) || epilogue.argmax != nullptr || epilogue.gain != 1)
      return false;
    Word words[2 * kLines];
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i)
      words[i] = to_word<T>({accumulators[2 * i], accumulators[2 * i + 1]});
    write(words, epilogue.gradient, epilogue.activation == Activation::kRelu ? epilogue.output : nullptr);
    return true;
  }

 private:
  static constexpr int kItems = kRoundedLines / 2;  // of 16 bytes, for each thread

  // Word 2 * line + half holds a channel's values at pixel own_column() and the next.
  __device__ int own_channel(int half) const {
    return first_channel_ + warpgroup_thread() / cuda::kWarp * 16 + 8 * half + own_row();
  }

  __device__ int sample_of(int line) const { return corner_.sample + (line & (tiling_.samples() - 1)); }
  __device__ int y_of(int line) const { return corner_.y + (line >> tiling_.sample_bits); }
  __device__ bool has_line(int line) const {
    return line < kLines && sample_of(line) < tiling_.pixels.samples && y_of(line) < tiling_.pixels.height;
  }

  // Eight channels of a pixel. The swizzle spreads a line's pixels over all banks.
  __device__ std::uint8_t* staged(int line, int x, int chunk) const {
    return staging_ + line * kLineBytes + x * kPixelBytes + (chunk ^ x) * 16;
  }

  // If there are `outputs`, a value whose output is not above zero becomes zero.
  __device__ void write(const Word (&words)[2 * kLines], T* to, const T* outputs) const {
    const Chunk own = SharedTile<kAcrossFirst>::own();
    const int thread = warpgroup_thread();
    const int x = corner_.x + thread / 8 % kLinePixels;
    const int channel = first_channel_ + thread % 8 * 8;
    const unsigned lines = x < tiling_.pixels.width && channel < pitch_ ? lines_ >> thread / 64 : 0;
#pragma unroll
    for (int first = 0; first < kLines; first += kRoundedLines) {
      const int items = min(kItems, (kLines - first) / 2);
      int offsets[kItems];
      Words passed[kItems];
#pragma unroll
      for (int i = 0; i < items; ++i) {
        const int line = first + 2 * i + thread / 64;
        const int pixel = (sample_of(line) * tiling_.pixels.height + y_of(line)) * tiling_.pixels.width + x;
        offsets[i] = (lines >> (first + 2 * i) & 1U) != 0 ? pixel * pitch_ + channel : -1;
        if (outputs != nullptr)
          passed[i] = load<4>(reinterpret_cast<const Word*>(outputs + max(offsets[i], 0)));
        const int word = 2 * first + 4 * i;
        cuda::stmatrix_transposed(
            cuda::shared_address(staged(2 * i + own.down, own.line, thread / cuda::kWarp * 2 + own.across)),
            {words[word], words[word + 1], words[word + 2], words[word + 3]});
      }
      sync_warpgroup();  // the lines are staged
#pragma unroll
      for (int i = 0; i < items; ++i) {
        Words values = load<4>(
            reinterpret_cast<const Word*>(staged(2 * i + thread / 64, thread / 8 % kLinePixels, thread % 8)));
#pragma unroll
        for (int j = 0; j < 4 && outputs != nullptr; ++j) values[j] &= __vcmpgts2(passed[i][j], 0);
        if (offsets[i] >= 0) store(reinterpret_cast<Word*>(to + offsets[i]), values);
      }
      sync_warpgroup();  // they have been read, and may be overwritten
    }
  }

  // Batch norm's sums need no transposing: four lanes hold all of a channel's pixels.
  __device__ void measure(const Word (&words)[2 * kLines], const MomentParts& to, int tile) const {
    const int columns = min(kLinePixels, tiling_.pixels.width - corner_.x);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float shift = __shfl_sync(cuda::kAllLanes, to_pair<T>(words[half])[0], 0, 4);
      ShiftedSums of_pixel[2] = {{shift}, {shift}};
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        const Pair pair = to_pair<T>(words[2 * line + half]);
        if ((lines_ >> line & 1U) == 0) continue;
        of_pixel[0].add(pair[0]);
        of_pixel[1].add(pair[1]);
      }
      const auto total = [&](float ShiftedSums::* sum) {
        return cuda::warp_sum<1, 4>((own_column() < columns ? of_pixel[0].*sum : 0) +
                                    (own_column() + 1 < columns ? of_pixel[1].*sum : 0));
      };
      const ShiftedSums sums{shift, total(&ShiftedSums::sum), total(&ShiftedSums::squares)};
      if (leads_row() && own_channel(half) < pitch_)
        to.parts[tile * pitch_ + own_channel(half)] = sums.of(__popc(lines_) * columns);
    }
    if (tile == 0 && first_channel_ == 0 && warpgroup_thread() == 0) *to.count = tiling_.tiles();
  }

  const Tiling& tiling_;
  Corner corner_;
  int first_channel_;
  int pitch_;
  std::uint8_t* staging_;
  unsigned lines_;  // a bit for each that lies inside the pictures
};

}  // namespace nnladder::v4::patch
