#pragma once

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

#include "common/portable.hpp"

namespace nnladder::v4 {

// Division by a number known before the launch, as a multiplication and a shift (Granlund and Montgomery,
// 1994). A GPU has no divider: `/` costs about twenty instructions. Dividends must not be negative.
class Divisor {
 public:
  struct Result {
    int quotient;
    int remainder;
  };

  explicit Divisor(int value)
      : value_(value),
        shift_(static_cast<int>(std::bit_width(static_cast<std::uint32_t>(value - 1)))),
        magic_(static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - value) << 32U) / value + 1)) {}

  NNL_HOST_DEVICE int value() const { return value_; }
  __device__ Result divide(int dividend) const {
    const auto quotient = static_cast<int>((__umulhi(dividend, magic_) + dividend) >> shift_);
    return {quotient, dividend - quotient * value_};
  }

 private:
  int value_;
  int shift_;
  std::uint32_t magic_;
};

// Turns the index of a pixel in a batch of images back into its place.
struct PixelGrid {
  struct Pixel {
    int sample;
    int y;
    int x;
  };

  Divisor height;
  Divisor width;

  PixelGrid(int rows, int columns) : height(rows), width(columns) {}

  __device__ Pixel locate(int index) const {
    const auto [line, x] = width.divide(index);
    const auto [sample, y] = height.divide(line);
    return {sample, y, x};
  }
};

}  // namespace nnladder::v4
