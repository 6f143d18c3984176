#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v3 {

// Without their engines, so that a build without CUDA can name them too.
inline Stages listed_stages() {
  const std::vector both{Precision::kFp32, Precision::kFp64};
  return {{"v3.batched", "A whole batch a copy and a launch", both, 30},
          {"v3.tiled", "Shared-memory tiles", both, 31},
          {"v3.padded", "One more column a tile: no bank conflicts", both, 32},
          {"v3.transposed", "Weights also kept pre-transposed: coalesced reads", both, 33},
          {"v3.vectorized", "Register tiles, 16-byte accesses, warp reductions", both, 34}};
}

Stages stages();

}  // namespace nnladder::v3
