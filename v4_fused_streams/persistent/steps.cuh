#pragma once

#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

// One launch of a persistent kernel: any number of consecutive steps.
struct Steps {
  Samples data;   // in device memory
  Batch samples;  // of all the steps
  int batch_rows;
  int count;
  Criterion criterion;
  const StepSettings* settings;  // [step]
  Score* scores;                 // [sample]
  const float* sample_weights;   // [sample], or null

  // A step's batch, among the launch's samples.
  __device__ int first_of(int step) const { return step * batch_rows; }
  __device__ int rows_of(int step) const { return min(batch_rows, samples.rows - first_of(step)); }

  __device__ TargetWeights<float> weights_of(const StepSettings& own, int step, int row) const {
    return criterion.weights_in(own, sample_weights, first_of(step) + min(row, rows_of(step) - 1));
  }

  // For the profiler.
  Work work(const char* name, double flops_per_sample) const {
    return Work{name, data.stored_bytes(), flops_per_sample}.times(samples.rows);
  }
};

// Launches a block of that many threads on each of that many SMs, all resident at once.
inline cuda::Launch cooperative(int blocks, int threads, int shared_bytes, cuda::Gpu& gpu) {
  return {.grid = blocks,
          .block = threads,
          .stream = gpu.stream,
          .shared_bytes = static_cast<std::size_t>(shared_bytes),
          .opt_in = &gpu.shared_memory,
          .cooperative = true};
}

}  // namespace nnladder::v4
