// Bringing a step's samples and targets. Each block fetches its own 8 rows.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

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

  __device__ int own_row() const { return role.in_cluster * kOwnedRows + v4::own_row(); }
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
  if (leads_warp() && rows.role.in_block == 0)
    filled.arrive_expecting((rows.end - rows.first) * plan.row_bytes);
  if (leads_row() && rows.has_own_row()) {
    multicast<kRanks>(&shared(inputs_of(plan, step) + rows.own_row() * plan.row_bytes),
                      task.inputs + static_cast<std::size_t>(sample) * plan.row_bytes, plan.row_bytes,
                      filled);
  }
  __syncwarp();
}

// By one warp.
__device__ inline void fetch_targets(const Task& task, Role role, int sample, int step) {
  const int key = task.targets.key(sample);
  unrolled<kMostOutputs / kPanel>([&](int panel) {
    if (panel >= task.plan.output_panels) return;
    targets_of(task.plan, role.in_block, step)[panel].store(
        map(places<8, kPanel>({0, panel * kPanel}), [&](Place at) {
          return Pair{task.targets.target_by_key(key, at.column),
                      task.targets.target_by_key(key, at.column + 1)};
        }));
  });
}

}  // namespace nnladder::v4::cluster
