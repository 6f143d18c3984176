// kernel/MODEL:BATCH/STAGE/PRECISION/KERNEL: each GEMM, convolution, loss and update of a real step, timed
// alone as `nnladder profile` does it. The time is that of one call.
#include "bench/harness.hpp"

namespace nnladder::bench {

void register_benchmarks() {
  for (const Workload& workload : kProfiled) {
    for (const Stage& stage : stages()) {
      // v2 has launches for each sample, which would be too many to time.
      if (stage.name.starts_with("v1") || (stage.by_sample && workload.batch > 256)) continue;
      for (const Precision precision : stage.precisions_here(0)) {
        // cuBLAS in FP32 is the yardstick of the FP32 stages.
        const bool wanted = precision == stage.precisions_here(0).front() ||
                            (stage.name == "v4.cublas" && precision == Precision::kFp32);
        if (wanted) add_kernels(workload, stage, precision);
      }
    }
  }
}

}  // namespace nnladder::bench
