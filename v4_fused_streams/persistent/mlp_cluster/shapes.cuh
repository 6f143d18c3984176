// The kernel, for each number of panels that a block may have.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/block.cuh"

namespace nnladder::v4::cluster {

// Writes in what Plan::is_common says, so that the compiler knows it.
__device__ inline void assume_common(Task& task) {
  task.plan.bytes = true;
  task.plan.first.activation = task.plan.second.activation = Activation::kRelu;
  task.plan.output_panels = 2;
  task.loss = Loss::kCrossEntropy;
  __builtin_assume(task.targets.labels != nullptr);
}

template <class T, bool kCommon, int kFirst, int kSecond, int kRoles = 1>
__global__ void NNL_CLUSTER_OF(kBlocks / kRoles) __launch_bounds__(kThreads, 1)
    train_kernel([[maybe_unused]] const __grid_constant__ Common common,
                 [[maybe_unused]] const __grid_constant__ Runs runs) {
#if NNL_HAS_CLUSTERS
  Task task{common, runs.of_cluster[blockIdx.y]};
  if constexpr (kCommon) assume_common(task);
  Block<T, kFirst, kSecond, kRoles>(task).run();
#endif
}

template <class T, bool kCommon = false>
Kernel kernel_in(const Plan& plan) {
  constexpr Kernel kKernels[2][2] = {{train_kernel<T, kCommon, 1, 0>, train_kernel<T, kCommon, 1, 1>},
                                     {train_kernel<T, kCommon, 2, 0>, train_kernel<T, kCommon, 2, 1>}};
  return plan.roles == 2 ? train_kernel<T, kCommon, 2, 0, 2>
                         : kKernels[plan.first_panels - 1][plan.second_panels];
}

}  // namespace nnladder::v4::cluster
