// The kernel, for each number of panels that a block may have.
#pragma once

#include "v4_fused_streams/onchip/mlp/block.cuh"

namespace nnladder::v4::mlp {

template <class T, int kFirst, int kSecond, int kRoles = 1>
__global__ void NNL_CLUSTER_OF(kBlocks / kRoles) __launch_bounds__(kThreads, 1)
    train_kernel([[maybe_unused]] const __grid_constant__ Task task) {
#if NNL_HAS_CLUSTERS
  Block<T, kFirst, kSecond, kRoles>(task).run();
#endif
}

template <class T>
Kernel kernel_in(const Plan& plan) {
  constexpr Kernel kKernels[2][2] = {{train_kernel<T, 1, 0>, train_kernel<T, 1, 1>},
                                     {train_kernel<T, 2, 0>, train_kernel<T, 2, 1>}};
  return plan.roles == 2 ? train_kernel<T, 2, 0, 2> : kKernels[plan.first_panels - 1][plan.second_panels];
}

}  // namespace nnladder::v4::mlp
