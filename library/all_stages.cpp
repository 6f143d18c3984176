#include "library/all_stages.hpp"

#include "v1_cpu_sequential/stages.hpp"
#include "v2_naive_gpu/stages.hpp"
#include "v3_tiled_batched/stages.hpp"
#include "v4_fused_streams/stages.hpp"

namespace nnladder {

Stages all_stages() {
  Stages all = v1::stages();
#ifdef NNL_WITH_CUDA
  for (const Stages& version : {v2::stages(), v3::stages(), v4::stages()}) {
    all.insert(all.end(), version.begin(), version.end());
  }
#else
  for (const Stages& version : {v2::listed_stages(), v3::listed_stages(), v4::listed_stages()}) {
    for (const Stage& stage : version) {
      all.emplace_back(stage).obstacle = [](Precision, int) {
        return std::string("no GPU stages in this build: ") + NNL_WHY_NO_CUDA;
      };
    }
  }
#endif
  return all;
}

}  // namespace nnladder
