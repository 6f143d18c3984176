// A tile's finished values on their way from the accumulators' registers, [channel][pixel], to memory, which
// is [pixel][channel]. They are rounded first, so that only half as many bytes are transposed, by stmatrix,
// and a thread stores 16 of them at once.
//
// Word 2 * line + half holds one channel's values at two pixels of that line. After a 2x2 pool, a line's
// eight pixels are the four windows of two neighbouring lines of windows, taking turns.
#pragma once

#include "v4_fused_streams/conv/patch/totals.cuh"

namespace nnladder::v4::patch {

constexpr int kRoundedLines = 16;  // that are staged at a time

using Words = Pack<Word, 4>;

template <class T, int kTileLines, bool kPooled>
class RoundedTile {
 public:
  static constexpr int kLines = kPooled ? kTileLines / 4 : kTileLines;
  using AllWords = Word[2 * kLines];

  __device__ RoundedTile(const Tiling& tiling, const Corner& corner, int first_channel, int pitch,
                         void* staging)
      : tiling_(tiling),
        corner_(corner),
        first_channel_(first_channel),
        pitch_(pitch),
        staging_(static_cast<std::uint8_t*>(staging)),
        columns_(min(kLinePixels, tiling.pixels.width - corner.x) / kSide),
        rows_(__ballot_sync(cuda::kAllLanes, has_row(cuda::lane_index()))) {}

  __device__ RoundedTile<T, kTileLines, true> windows() const {
    return {tiling_, corner_, first_channel_, pitch_, staging_};
  }

  __device__ int own_channel(int half) const { return first_channel_ + held_channel(half); }

  // Two lines, from `line` on: {first line's halves, second line's halves}.
  __device__ void stage(int line, const Word (&words)[4]) const {
    const Chunk own = SharedTile<kAcrossFirst>::own();
    cuda::stmatrix_transposed(cuda::shared_address(staged(line + own.down, own.line,
                                                          warpgroup_thread() / cuda::kWarp * 2 + own.across)),
                              words);
  }

  // Once they are staged, a thread takes eight channels of one pixel, in one line of each two.
  __device__ int read_channel() const { return first_channel_ + transposed_channel(); }
  __device__ static int read_line(int pair) { return 2 * pair + warpgroup_thread() / 64; }
  __device__ Words read(int staged_line) const {
    return load<4>(reinterpret_cast<const Word*>(staged(staged_line, read_x(), warpgroup_thread() % 8)));
  }
  // Of those values in the batch, or -1 beyond the pictures' edges.
  __device__ int offset_of(int line) const {
    const int row = kPooled ? 2 * line + read_x() % 2 : line;
    const int x = read_x() / kSide;
    const int pixel =
        (sample_of(row) * (tiling_.pixels.height / kSide) + y_of(row)) * (tiling_.pixels.width / kSide) +
        corner_.x / kSide + x;
    const unsigned rows = x < columns_ && read_channel() < pitch_ ? rows_ : 0;
    return (rows >> row & 1U) != 0 ? pixel * pitch_ + read_channel() : -1;
  }

  // Batch norm's sums need no transposing.
  __device__ void measure(const AllWords& words, ForwardTotals& totals) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      ShiftedSums& sums = totals.of_half[half];
      if (totals.pixels == 0) sums.shift = __shfl_sync(cuda::kAllLanes, to_pair<T>(words[half])[0], 0, 4);
      ShiftedSums of_pixel[2] = {{sums.shift}, {sums.shift}};
#pragma unroll
      for (int line = 0; line < kLines; ++line) {
        const Pair pair = to_pair<T>(words[2 * line + half]);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          if ((rows_ >> (kPooled ? 2 * line + i : line) & 1U) != 0) of_pixel[i].add(pair[i]);
        }
      }
      unrolled<2>([&](int i) {
        if ((own_column() + i) / kSide >= columns_) return;
        sums.sum += of_pixel[i].sum;
        sums.squares += of_pixel[i].squares;
      });
    }
    totals.pixels += __popc(rows_) * columns_;
  }

 protected:
  const Tiling& tiling_;
  Corner corner_;
  int first_channel_;
  int pitch_;
  std::uint8_t* staging_;

 private:
  static constexpr int kSide = kPooled ? 2 : 1;

  // A row is a line of the tile, or with a pool a line of its windows.
  __device__ int sample_of(int row) const { return corner_.sample + (row & (tiling_.samples() - 1)); }
  __device__ int y_of(int row) const { return corner_.y / kSide + (row >> tiling_.sample_bits); }
  __device__ bool has_row(int row) const {
    return row < kTileLines / kSide && sample_of(row) < tiling_.pixels.samples &&
           y_of(row) < tiling_.pixels.height / kSide;
  }

  __device__ static int read_x() { return warpgroup_thread() / 8 % kLinePixels; }

  // Eight channels of a pixel. The swizzle spreads a line's pixels over all banks.
  __device__ std::uint8_t* staged(int line, int x, int chunk) const {
    return staging_ + line * kLineBytes + x * kPixelBytes + (chunk ^ x) * 16;
  }

  int columns_;    // of pixels or windows that lie inside the pictures
  unsigned rows_;  // a bit for each that does
};

}  // namespace nnladder::v4::patch
