#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {

Stage openmp_stage(Simd simd) {
  return {.name = "v1.openmp",
          .idea = "Threads and SIMD over a batch",
          .precisions = {Precision::kBf16, Precision::kFp32, Precision::kFp64},
          .rank = 25,
          .baseline = "v1.sequential",
          .make = [simd](const Job& job) { return make_openmp(job, simd); },
          .make_predictor =
              [simd](const PredictorSpec& spec, const std::vector<double>& parameters) {
                return make_openmp_predictor(spec, parameters, simd);
              },
          .obstacle = [simd](Precision precision, int /*device*/) -> std::string {
            return precision == Precision::kBf16 && simd < Simd::kAvx512Bf16
                       ? "this CPU has neither AVX-512 BF16 nor AMX"
                       : "";
          }};
}

Stages stages() {
  return {{.name = "v1.sequential",
           .idea = "Plain loops, one sample at a time, one thread",
           .precisions = {Precision::kFp32, Precision::kFp64},
           .rank = 10,
           .make = make_sequential,
           .make_predictor = make_sequential_predictor,
           .by_sample = true},
          openmp_stage(best_simd())};
}

}  // namespace nnladder::v1
