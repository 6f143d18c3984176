#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v2 {

// Without their engines, so that a build without CUDA can name them too.
inline Stages listed_stages() {
  return {{.name = "v2.naive",
           .idea = "One thread an output; one sample copied, launched and awaited at a time",
           .precisions = {Precision::kFp32, Precision::kFp64},
           .rank = 20,
           .baseline = "v1.openmp",
           .by_sample = true}};
}

Stages stages();

}  // namespace nnladder::v2
