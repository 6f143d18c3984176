// What stands for a word that another block has yet to write.
#pragma once

#include "common/cuda/ptx/relaxed.cuh"
#include "v4_fused_streams/tiles/fragments.cuh"

namespace nnladder::v4 {

// A NaN in every format. Rounding to 16 bits makes every NaN 0x7fff, and so never gives it.
constexpr Word kEmpty = 0xffffffffU;

__device__ inline bool has_gap(const cuda::Pack<Word, 4>& words) {
  return max(max(words[0], words[1]), max(words[2], words[3])) == kEmpty;
}

__device__ inline void make_empty(void* words) {
  cuda::store_relaxed(words, {kEmpty, kEmpty, kEmpty, kEmpty});
}

}  // namespace nnladder::v4
