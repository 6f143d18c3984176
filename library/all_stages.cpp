#include "library/all_stages.hpp"

#include "v1_cpu_sequential/stages.hpp"
#ifdef NNL_WITH_CUDA
#include "v2_naive_gpu/stages.hpp"
#include "v3_tiled_batched/stages.hpp"
#include "v4_fused_streams/stages.hpp"
#endif

namespace nnladder {

Stages all_stages() {
  Stages all = v1::stages();
#ifdef NNL_WITH_CUDA
  for (const Stages& version : {v2::stages(), v3::stages(), v4::stages()}) {
    all.insert(all.end(), version.begin(), version.end());
  }
#else
  all.push_back(
      {"v4.graph",
       "Like every GPU stage, it needs a build with CUDA",
       {Precision::kBf16, Precision::kTf32, Precision::kFp32},
       100,
       nullptr,
       nullptr,
       [](Precision, int) { return std::string("no GPU stages: this build was made without nvcc"); }});
#endif
  return all;
}

}  // namespace nnladder
