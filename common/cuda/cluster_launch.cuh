// Launching a grid as one cluster: its blocks run at the same time and reach each other's shared memory.
#pragma once

#include <stdexcept>

#include "common/cuda/launch.cuh"

namespace nnladder::cuda {

template <class Kernel, class Use>
void as_cluster(Kernel kernel, const Launch& shape, const Use& use) {
  // More than eight blocks a cluster have to be asked for.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "cudaFuncSetAttribute");
  if (shape.shared_bytes > SharedMemoryOptIn::kBytesWithoutAsking)
    shape.opt_in->allow(reinterpret_cast<const void*>(kernel));
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {shape.grid.x, 1, 1};
  use(cudaLaunchConfig_t{shape.grid, shape.block, shape.shared_bytes, shape.stream, &cluster, 1});
}

template <class Task>
void launch_cluster(const Work& work, void (*kernel)(Task), const Launch& shape, const Task& task) {
  as_cluster(kernel, shape, [&](const cudaLaunchConfig_t& config) {
    enqueue({work, shape_for_profiler(kernel, shape)}, shape.stream,
            [&] { check(cudaLaunchKernelEx(&config, kernel, task), work.name); });
  });
}

// 0 if the card will not say, as a MIG slice may not.
template <class Kernel>
int clusters_at_once(Kernel kernel, const Launch& shape) {
  int clusters = 0;
  try {
    as_cluster(kernel, shape, [&](const cudaLaunchConfig_t& config) {
      check(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config), "cudaOccupancyMaxActiveClusters");
    });
  } catch (const std::runtime_error&) {
    cudaGetLastError();  // or a later launch would report it
    return 0;
  }
  return clusters;
}

}  // namespace nnladder::cuda
