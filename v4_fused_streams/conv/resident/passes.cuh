// A block's way through all levels, forward and back.
#pragma once

#include "v4_fused_streams/conv/resident/forward.cuh"
#include "v4_fused_streams/conv/resident/loads.cuh"
#include "v4_fused_streams/conv/resident/weight_gradient.cuh"

namespace nnladder::v4::conv {

// What both passes need in shared memory, besides the images and the filters.
template <class T>
__device__ void prepare_tables(const Plan& plan, const Share& share) {
  write_constants<T>();
  for (int l = 0; l < plan.count; ++l) {
    build_chunk_table(plan.levels[l]);
    build_window_table(plan, l, share);
  }
}

__device__ inline void prepare_forward(const Plan& plan, const Share& share) {
  for (int l = 1; l < plan.count; ++l) {
    if (plan.levels[l].input.border > 0) clear(plan.levels[l].input, share);
  }
}

__device__ inline void prepare_backward(const Plan& plan, const Share& share) {
  for (int l = 0; l < plan.count; ++l) {
    const Level& level = plan.levels[l];
    if (l > 0) build_reverse_table(level);
    // The border, and pixels that no pool window covers, get no gradient.
    if (l + 1 < plan.count && level.pooled && area(level.gradients.bordered) > 4 * area(level.windows))
      clear(level.gradients, share);
  }
}

// From the first level's input in shared memory, or on its way there.
template <class Cores, class Copy = typename Cores::Copy>
__device__ __forceinline__ void forward_pass(const Task& task, const Share& share) {
  const Plan& plan = task.plan;
  start_loading_filters<Copy>(plan.levels[0], task.filters);
#pragma unroll 1
  for (int l = 0; l < plan.count; ++l) {
    Copy::commit();
    if (l + 1 < plan.count) start_loading_filters<Copy>(plan.levels[l + 1], task.filters);
    Copy::commit();
    Copy::template wait<1>();
    __syncthreads();  // this level's input is complete
    run_with_panels<LevelForward, Cores>(Slice::of_warp(plan.levels[l].pitch, share.warp), task, l, share);
  }
}

// From the last level's gradients in shared memory, behind a barrier. It leaves this block's part of every
// level's weight gradient through Stores, and calls before_first_level() in place of the barrier before that
// level.
template <class Cores, class Stores, class Before>
__device__ __forceinline__ void backward_pass(const Task& task, int rows, const Before& before_first_level) {
  const Plan& plan = task.plan;
#pragma unroll 1
  for (int l = plan.count - 1;; --l) {
    if (l == 0) before_first_level();
    if (l > 0 && l + 1 < plan.count) __syncthreads();  // this level's gradients are complete
    level_gradient<Cores, Stores>(plan.levels[l], l > 0 && !plan.levels[l - 1].pooled, plan.scratch,
                                  Share(plan, rows), task.partials + blockIdx.x * plan.parameters);
    if (l == 0) return;
    const Share share(plan, rows);
    run_with_panels<LevelBackward, Cores>(Slice::of_warp(plan.levels[l - 1].pitch, share.warp), task, l,
                                          share);
  }
}

}  // namespace nnladder::v4::conv
