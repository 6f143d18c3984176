#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {

Stages stages() {
  const std::vector precisions{Precision::kFp32, Precision::kFp64};
  return {{.name = "v1.sequential",
           .idea = "Plain loops, one sample at a time, one thread",
           .precisions = precisions,
           .rank = 10,
           .make = make_sequential,
           .by_sample = true},
          {"v1.openmp", "Threads and SIMD over a batch", precisions, 25,
           [](const Job& job) { return make_openmp(job, best_simd()); }}};
}

}  // namespace nnladder::v1
