#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

// IEEE 754's binary16, rounded to nearest even.
struct __half {
  std::uint16_t bits;

  __half() = default;
  explicit __half(float value) : bits(std::signbit(value) ? 0x8000 : 0) {
    const float size = std::abs(value);
    if (!(size < 65520)) {
      bits = std::isnan(value) ? 0x7fff : bits | 0x7c00U;
      return;
    }
    // A fraction that rounds up to 2,048 carries into the exponent by itself.
    const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
    bits |= ((exponent + 14) << 10) + static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  }
  explicit operator float() const {
    const std::uint32_t size = bits & 0x7fffU;
    const float value = size < 0x400
                            ? static_cast<float>(size) * 0x1p-24F
                            : std::bit_cast<float>((size << 13U) + ((size < 0x7c00 ? 112U : 224U) << 23U));
    return bits >= 0x8000 ? -value : value;
  }
};

struct __half2 {
  __half x;
  __half y;
};

inline __half2 __floats2half2_rn(float x, float y) { return {__half(x), __half(y)}; }
