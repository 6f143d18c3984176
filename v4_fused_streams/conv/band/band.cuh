// The input under a run of consecutive rows of an implicit GEMM, in shared memory.
//
// Think of a batch's pictures, each with its border of zeros, as one tall picture. A band is the whole lines
// of that which those rows' filters reach, by 32 channels. ldmatrix takes an address for each row, so one tap
// of the filter is the same rows at a fixed distance, and the run may begin and end anywhere.
#pragma once

#include <numeric>
#include <optional>

#include "v4_fused_streams/gemm/operands.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4::band {

constexpr int kChannels = 32;
constexpr int kChunkChannels = 8;
constexpr int kChunks = kChannels / kChunkChannels;
constexpr int kPixelBytes = (kChunks + 1) * kChunkBytes;  // which puts eight neighbours in different banks

template <class T>
class Band {
 public:
  // For runs of `rows` that begin at multiples of that. `origin` is where the first tap of pixel 0 lies. None
  // if the convolution has too little to reuse, or the band would be larger than `most_bytes`.
  static std::optional<Band> under(const Im2col<T>& matrix, int origin, int rows, int most_bytes) {
    if (matrix.stride != 1 || matrix.kernel.value() == 1 || matrix.image.pitch < kChannels / 2)
      return std::nullopt;
    Band band(matrix, origin);
    const auto spanned = [&](int length) { return ceil_div(length - std::gcd(rows, length) + rows, length); };
    const int line_rows = matrix.grid.width.value() << 2 * matrix.window_bits;
    const double lines = (spanned(line_rows) << matrix.window_bits) +
                         1.0 * spanned(line_rows * matrix.grid.height.value()) * band.halo();
    // Eight rows stay in different banks across two lines, if a line's length is right modulo 8.
    const int width = band.bordered_.width.value();
    const int wanted = matrix.window_bits == 1 ? 4 : matrix.grid.width.value() % 8;
    for (const int pixels : {wanted == 0 ? width : width + ((wanted - width) & 7), width}) {
      if (lines * pixels * kPixelBytes > most_bytes) continue;
      band.line_bytes_ = pixels * kPixelBytes;
      band.bytes_ = static_cast<int>(lines) * band.line_bytes_;
      return band;
    }
    return std::nullopt;
  }

  NNL_HOST_DEVICE int bytes() const { return bytes_; }
  NNL_HOST_DEVICE int channels() const { return matrix_.image.pitch; }
  bool fills_its_channels() const { return 8 * channels() >= 7 * round_up(channels(), kChannels); }
  NNL_HOST_DEVICE int taps() const { return matrix_.kernel.value() * matrix_.kernel.value(); }

  // Of the tall picture: the line that a row's first tap meets. A run's band starts with its first row's.
  __device__ int line_of(int row) const { return place_of(row).line; }

  // In bytes: where a row's first tap lies in the band, and from there to another tap. Rows beyond the matrix
  // repeat its last.
  __device__ int offset_of(int row, int first_line) const {
    const Place place = place_of(row);
    return (place.line - first_line) * line_bytes_ + place.x * kPixelBytes;
  }
  __device__ int to_tap(int tap) const {
    const auto [ky, kx] = matrix_.kernel.divide(tap);
    return ky * line_bytes_ + kx * kPixelBytes;
  }

  // By the whole block, which then has to commit, wait and meet at a barrier.
  template <class Copy, int kThreads>
  __device__ void start_loading(std::uint8_t* to, int first_row, int rows, int first_channel) const {
    constexpr int kTogether = Copy::kInRegisters ? 4 : 1;
    constexpr int kPixelsAtOnce = kThreads / kChunks;
    const int chunk = threadIdx.x % kChunks;
    const int channel = first_channel + chunk * kChunkChannels;
    const int first_line = line_of(first_row);
    const int pixels = (line_of(first_row + rows - 1) + halo() + 1 - first_line) * bordered_.width.value();
#pragma unroll 2
    for (int first = threadIdx.x / kChunks; first < pixels; first += kTogether * kPixelsAtOnce) {
      Copy copies[kTogether];
      std::uint8_t* places[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const auto [line, x] = bordered_.width.divide(min(first + i * kPixelsAtOnce, pixels - 1));
        places[i] = to + line * line_bytes_ + x * kPixelBytes + chunk * kChunkBytes;
        copies[i].template start<false>(places[i], find(first_line + line, x, channel));
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        if (first + i * kPixelsAtOnce < pixels) copies[i].land(places[i]);
      }
    }
  }

 private:
  struct Place {
    int line;
    int x;
  };

  Band(const Im2col<T>& matrix, int origin)
      : matrix_(matrix),
        bordered_((matrix.grid.height.value() << matrix.window_bits) + halo(),
                  (matrix.grid.width.value() << matrix.window_bits) + halo()) {
    matrix_.origin = origin;
  }

  NNL_HOST_DEVICE int halo() const { return matrix_.kernel.value() - 1; }

  __device__ Place place_of(int row) const {
    const auto [sample, y, x] = matrix_.pixel_of(min(row, matrix_.rows - 1));
    return {sample * bordered_.height.value() + y, x};
  }

  // Null in the border, and beyond the last channel.
  __device__ const T* find(int line, int bordered_x, int channel) const {
    const Extent& image = matrix_.image;
    const auto [sample, bordered_y] = bordered_.height.divide(line);
    const int y = bordered_y + matrix_.origin;
    const int x = bordered_x + matrix_.origin;
    if (!matrix_.contains(y, x) || channel >= image.pitch) return nullptr;
    return matrix_.data + (((sample * image.height + y) * image.width + x) * image.pitch + channel);
  }

  Im2col<T> matrix_;
  PixelGrid bordered_;
  int line_bytes_ = 0;
  int bytes_ = 0;
};

}  // namespace nnladder::v4::band
