// The standard distributions differ between libraries; these give the same numbers everywhere.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "common/portable.hpp"

namespace nnladder {

// SplitMix64 (Steele, Lea and Flood, 2014).
class Random {
 public:
  // Different streams of one seed are unrelated.
  NNL_HOST_DEVICE explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : state_(mix(mix(seed) + stream)) {}

  NNL_HOST_DEVICE std::uint64_t next() { return mix(state_ += kStep); }
  double uniform() { return static_cast<double>(next() >> 11U) * 0x1p-53; }  // in [0, 1)
  int between(int low, int high) { return low + static_cast<int>(uniform() * (high - low + 1)); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  // As it would be after that many calls of normal().
  Random after_normals(std::uint64_t count) const {
    Random later = *this;
    later.state_ += 2 * count * kStep;
    return later;
  }

 private:
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15ULL;

  NNL_HOST_DEVICE static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31U);
  }

  std::uint64_t state_;
};

// Number `counter` of a key's sequence, in a few instructions. Its upper bits are the best mixed. The two
// multipliers are those of Wellons's lowbias32.
NNL_HOST_DEVICE std::uint32_t scramble(std::uint32_t key, std::uint32_t counter) {
  std::uint32_t x = counter * 0x9e3779b1U + key;
  x = (x ^ (x >> 16U)) * 0x7feb352dU;
  return (x ^ (x >> 15U)) * 0x846ca68bU;
}

}  // namespace nnladder
