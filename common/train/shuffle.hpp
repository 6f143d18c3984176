#pragma once

#include <cstdint>

#include "common/portable.hpp"
#include "common/random.hpp"

namespace nnladder {

// An epoch's order of samples, as a function instead of a table: any CPU or GPU thread can ask which
// sample stands at a position, and nothing is shuffled, stored or uploaded.
//
// A Feistel network permutes the numbers below a power of four. Applying it again until the result is
// below `count` gives a permutation of [0, count).
class Shuffle {
 public:
  Shuffle() = default;  // the identity
  NNL_HOST_DEVICE Shuffle(int count, std::uint64_t seed, int epoch)
      : count_(count), key_(Random(seed, epoch + 1).next()) {
    while (std::uint64_t{1} << 2 * half_bits_ < count_) ++half_bits_;
  }

  NNL_HOST_DEVICE int operator()(int position) const {
    if (count_ == 0) return position;
    auto value = static_cast<std::uint32_t>(position);
    do {
      value = permute(value);
    } while (value >= count_);
    return static_cast<int>(value);
  }

  // The samples at `count` positions from `first` on, in loops that vectorize.
  void fill(int first, int count, int* samples) const {
    for (int i = 0; i < count; ++i) samples[i] = first + i;
    const Shuffle own = *this;
    for (std::uint32_t least = 0, beyond = count_; beyond > 0; least = count_) {
      beyond = 0;
      for (int i = 0; i < count; ++i) {
        auto value = static_cast<std::uint32_t>(samples[i]);
        const std::uint32_t next = own.permute(value);
        value = value >= least ? next : value;
        beyond += static_cast<std::uint32_t>(value >= own.count_);
        samples[i] = static_cast<int>(value);
      }
    }
  }

 private:
  static constexpr std::uint32_t kRounds = 6;

  NNL_HOST_DEVICE std::uint32_t permute(std::uint32_t value) const {
    const std::uint32_t mask = (1U << half_bits_) - 1;
    std::uint32_t left = value >> half_bits_;
    std::uint32_t right = value & mask;
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      const auto round_key = static_cast<std::uint32_t>(key_ >> (6 * round)) + round;
      std::uint32_t hash = (right ^ round_key) * 0x9e3779b1U;
      hash = (hash ^ (hash >> 15U)) * 0x85ebca6bU;
      const std::uint32_t mixed = (left + (hash >> 16U)) & mask;
      left = right;
      right = mixed;
    }
    return left << half_bits_ | right;
  }

  std::uint32_t count_ = 0;
  int half_bits_ = 2;
  std::uint64_t key_ = 0;
};

}  // namespace nnladder
