// Bringing a chunk's samples and targets. Each block fetches its own 8 rows.
#pragma once

#include "v4_fused_streams/onchip/mlp/shared_memory.cuh"

namespace nnladder::v4::mlp {

constexpr std::uint16_t kAllBlocks = (1U << kBlocks) - 1;

// As much of a batch as fits shared memory. These are positions in Task::samples.
struct Chunk {
  int first;
  int batch_end;
  int end;

  __device__ static Chunk at(const Task& task, int first, int batch_end) {
    return {first, batch_end, min(first + task.plan.chunk_rows, batch_end)};
  }
  __device__ static Chunk first_of(const Task& task) {
    return at(task, 0, min(task.batch_rows, task.samples.rows));
  }
  __device__ Chunk next(const Task& task) const {
    return at(task, end, ends_batch() ? min(end + task.batch_rows, task.samples.rows) : batch_end);
  }

  __device__ bool ends_batch() const { return end == batch_end; }
  __device__ bool is_empty() const { return first == end; }
  __device__ bool has_own_row() const { return first + own_row() < end; }
  __device__ int own_sample(const Task& task) const {
    return task.samples.sample(min(first + own_row(), end - 1));
  }
};

// By one warp. TMA reads each row once, and delivers it to all blocks.
__device__ inline void fetch_inputs(const Task& task, const Chunk& chunk, int sample, int round) {
  const Plan& plan = task.plan;
  cuda::Barrier& filled = control().inputs_filled[round % 2];
  if (cuda::lane_index() == 0) filled.arrive_expecting((chunk.end - chunk.first) * plan.row_bytes);
  if (lane_t() == 0 && chunk.has_own_row()) {
    cuda::tma_multicast(at(inputs_of(plan, round) + own_row() * plan.row_bytes),
                        task.inputs + static_cast<std::size_t>(sample) * plan.row_bytes, plan.row_bytes,
                        filled, kAllBlocks);
  }
  __syncwarp();
}

// By one warp.
__device__ inline void fetch_targets(const Task& task, int sample, int round) {
  const Plan& plan = task.plan;
  const auto keep = [&](const auto& target) {
#pragma unroll
    for (int panel = 0; panel < kMostOutputs / kPanel; ++panel) {
      const int output = panel * kPanel + 2 * lane_t();
      if (panel < plan.output_panels) own_targets(plan, round, panel) = {target(output), target(output + 1)};
    }
  };
  const Samples& all = task.targets;
  if (all.labels != nullptr) {  // one load serves all outputs
    keep([label = all.labels[sample]](int output) { return static_cast<float>(output == label); });
  } else {
    keep([&](int output) { return all.target(sample, min(output, plan.last.units - 1)); });
  }
}

}  // namespace nnladder::v4::mlp
