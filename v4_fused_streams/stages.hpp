#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v4 {

// Without their engines, so that a build without CUDA can name them too.
inline Stages listed_stages() {
  const std::vector fp32{Precision::kFp32};
  const std::vector halves{Precision::kBf16, Precision::kFp16};
  const std::vector tensor{Precision::kBf16, Precision::kFp16, Precision::kTf32};
  const std::vector all{Precision::kBf16, Precision::kFp16, Precision::kTf32, Precision::kFp32};
  return {{"v4.fused", "Bias, activation, pool, loss and update fused into the GEMMs", fp32, 40},
          {"v4.streams", "Pinned copies and weight gradients overlap on four streams", fp32, 41},
          {"v4.tensor", "Our own tensor-core GEMMs, with FP32 accumulators and master weights", tensor, 42},
          {"v4.graph", "Data resident on the GPU; steps replayed from CUDA graphs", all, 43},
          {"v4.onchip", "Small models stay on the chip: an MLP epoch in one launch", halves, 44},
          {.name = "v4.cublas",
           .idea = "Beside the ladder: v4.tensor with cuBLAS for the GEMMs",
           .precisions = all,
           .rank = 39,
           .varies = "v4.tensor"}};
}

Stages stages();

}  // namespace nnladder::v4
