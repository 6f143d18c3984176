// How tiles pass between blocks through L2, with the data as its own signal.
//
// A flag would cost a fence, a trip to L2 for the flag and another for the data. Instead, a word that has not
// been written yet holds kEmpty, and a reader loads until no such word is left. That needs no order between
// words, so relaxed accesses are enough. Somebody has to empty the words again before their next use.
#pragma once

#include "v4_fused_streams/tiles/memory.cuh"

namespace nnladder::v4 {

// A NaN in every format. Rounding to 16 bits makes every NaN 0x7fff, and so never gives it.
constexpr Word kEmpty = 0xffffffffU;

using Words = Pack<Word, 4>;  // a thread's part of a Stored<Tile<>>, or any other 16 bytes

__device__ inline bool has_gap(const Words& words) {
  return max(max(words[0], words[1]), max(words[2], words[3])) == kEmpty;
}

__device__ inline void make_empty(void* words) {
  cuda::store_relaxed(words, {kEmpty, kEmpty, kEmpty, kEmpty});
}

// For words that have one reader, which can empty them itself. `seen` is what a first look has found.
__device__ inline Words take(void* place, Words seen) {
#pragma unroll 1
  for (cuda::Patience patience; has_gap(seen); seen = cuda::load_relaxed(place)) patience.wait();
  make_empty(place);
  return seen;
}

// Up to kDepth neighbouring tiles from each of kRows rows, on their way into registers. They are asked for at
// once and awaited later, so that several such loads share one trip to L2. The other tiles are zeros.
template <int kRows = 1, int kDepth = 1>
class Incoming {
 public:
  // first_of(row) is this thread's part of that row's first tile.
  template <class FirstOf>
  __device__ void request(const FirstOf& first_of, int count) {
    unrolled<kRows>([&](int row) { rows_[row] = first_of(row); });
    unrolled<kRows * kDepth>([&](int i) {
      if (i / kRows < count) load(i % kRows, i / kRows);
    });
  }

  // A thread asks again only for what it lacks, which leaves L2 to the warps that are at work.
  __device__ const Incoming& await() {
    for (cuda::Patience patience; !is_whole();) {
      patience.wait();
      unrolled<kRows * kDepth>([&](int i) {
        if (has_gap(tiles_[i % kRows][i / kRows])) load(i % kRows, i / kRows);
      });
    }
    return *this;
  }

  __device__ Tile<> tile(int row = 0, int k = 0) const { return same_bits<Tile<>>(tiles_[row][k]); }

 private:
  __device__ void load(int row, int k) { tiles_[row][k] = cuda::load_relaxed(rows_[row] + k * cuda::kWarp); }

  __device__ bool is_whole() const {
    Word largest[2] = {};  // two chains of instructions
    unrolled<kRows * kDepth * 4>([&](int i) {
      largest[i / 2 % 2] = max(largest[i / 2 % 2], tiles_[i / 4 / kDepth][i / 4 % kDepth][i % 4]);
    });
    return !any_in_warp(max(largest[0], largest[1]) == kEmpty);
  }

  const Words* rows_[kRows] = {};
  Words tiles_[kRows][kDepth] = {};
};

}  // namespace nnladder::v4
