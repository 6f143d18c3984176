// Bringing a step's samples and targets. Each block fetches its own 8 rows.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

template <int kRanks>
constexpr std::uint16_t kMaskOfAll = (1U << kRanks) - 1;

// The 8 rows of each batch that a warp fetches, or computes the loss of.
struct Role {
  int in_block;
  int in_cluster;
};

// One step's batch. These are positions among the launch's samples.
struct Rows {
  int first;
  int end;
  Role role;

  __device__ static Rows from(const Task& task, int first, Role role) {
    return {first, min(first + task.plan.rows, task.rows), role};
  }

  __device__ int own_row() const { return role.in_cluster * kOwnedRows + lane_g(); }  // the calling lane's
  __device__ bool is_empty() const { return first == end; }
  __device__ bool has_own_row() const { return first + own_row() < end; }
  __device__ int own_sample(const Task& task) const {
    return task.order(task.first_position + min(first + own_row(), end - 1));
  }
};

// By one warp. TMA reads each row once, and delivers it to all blocks.
template <int kRanks>
__device__ void fetch_inputs(const Task& task, const Rows& rows, int sample, int step) {
  const Plan& plan = task.plan;
  cuda::Barrier& filled = control().inputs_filled[step % 2];
  if (cuda::lane_index() == 0 && rows.role.in_block == 0)
    filled.arrive_expecting((rows.end - rows.first) * plan.row_bytes);
  if (lane_t() == 0 && rows.has_own_row()) {
    cuda::tma_multicast(at(inputs_of(plan, step) + rows.own_row() * plan.row_bytes),
                        task.inputs + static_cast<std::size_t>(sample) * plan.row_bytes, plan.row_bytes,
                        filled, kMaskOfAll<kRanks>);
  }
  __syncwarp();
}

// By one warp.
__device__ inline void fetch_targets(const Task& task, Role role, int sample, int step) {
  const Plan& plan = task.plan;
  const auto keep = [&](const auto& target) {
#pragma unroll
    for (int panel = 0; panel < kMostOutputs / kPanel; ++panel) {
      const int output = panel * kPanel + 2 * lane_t();
      if (panel < plan.output_panels)
        own_targets(plan, role.in_block, step, panel) = {target(output), target(output + 1)};
    }
  };
  const Samples& all = task.targets;
  if (all.labels != nullptr) {  // one load serves all outputs
    keep([label = all.labels[sample]](int output) { return static_cast<float>(output == label); });
  } else {
    keep([&](int output) { return all.target(sample, min(output, plan.last.units - 1)); });
  }
}

}  // namespace nnladder::v4::cluster
