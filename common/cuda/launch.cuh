#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <stdexcept>

#include "common/cuda/runtime.hpp"
#include "common/cuda/watch.hpp"
#include "common/portable.hpp"

namespace nnladder::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;  // threads, where a kernel has no reason for another number

struct Launch {
  dim3 grid;
  dim3 block;
  cudaStream_t stream = nullptr;
  std::size_t shared_bytes = 0;
  // Programmatic dependent launch (PDL): the kernel may start before the one ahead of it in the stream has
  // ended, and must then wait for that one itself.
  bool pdl = false;
  SharedMemoryOptIn* opt_in = nullptr;  // needed for more than 48 KB
  bool cooperative = false;             // all blocks run at the same time, so they may wait for each other
  // Unless 0, so many blocks along x are a cluster: they run at the same time, and reach each other's shared
  // memory.
  unsigned cluster = 0;
};

// Empty unless a profiler watches, since the queries would slow every launch.
template <class Kernel>
KernelShape shape_for_profiler(Kernel kernel, const Launch& shape) {
  if (watcher() == nullptr) return {};
  const auto threads = static_cast<int>(shape.block.x * shape.block.y * shape.block.z);
  cudaFuncAttributes code{};
  int blocks = 0;
  check(cudaFuncGetAttributes(&code, kernel), "cudaFuncGetAttributes");
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shape.shared_bytes),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  return {{shape.grid.x, shape.grid.y, shape.grid.z},
          {shape.block.x, shape.block.y, shape.block.z},
          code.numRegs,
          static_cast<int>(code.sharedSizeBytes + shape.shared_bytes),
          1.0 * std::min(blocks, threads_per_sm() / threads) * round_up(threads, kWarp) / threads_per_sm()};
}

// Calls use(cudaLaunchConfig_t).
template <class Kernel, class Use>
void with_config(Kernel kernel, const Launch& shape, const Use& use) {
  constexpr unsigned kClusterWithoutAsking = 8;
  if (shape.shared_bytes > SharedMemoryOptIn::kBytesWithoutAsking)
    shape.opt_in->allow(reinterpret_cast<const void*>(kernel));
  if (shape.cluster > kClusterWithoutAsking)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "cudaFuncSetAttribute");
  cudaLaunchAttribute attributes[2]{};
  cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_bytes, shape.stream, attributes, 0};
  const auto add = [&](cudaLaunchAttributeID id) -> auto& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  if (shape.cluster > 0) add(cudaLaunchAttributeClusterDimension).clusterDim = {shape.cluster, 1, 1};
  if (shape.cooperative) {
    add(cudaLaunchAttributeCooperative).cooperative = 1;
  } else if (shape.pdl && watcher() == nullptr) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
  }
  use(config);
}

// kernel<<<grid, block, shared_bytes, stream>>>(arguments...), checked.
template <class... Parameters, class... Arguments>
void launch(const Work& work, void (*kernel)(Parameters...), const Launch& shape,
            const Arguments&... arguments) {
  with_config(kernel, shape, [&](const cudaLaunchConfig_t& config) {
    enqueue({work, shape_for_profiler(kernel, shape)}, shape.stream,
            [&] { check(cudaLaunchKernelEx(&config, kernel, arguments...), work.name); });
  });
}

// 0 if the card will not say, as a MIG slice may not.
template <class Kernel>
int clusters_at_once(Kernel kernel, const Launch& shape) {
  int clusters = 0;
  try {
    with_config(kernel, shape, [&](const cudaLaunchConfig_t& config) {
      check(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config), "cudaOccupancyMaxActiveClusters");
    });
  } catch (const std::runtime_error&) {
    return 0;
  }
  return clusters;
}

// At least `count` threads in a row; thread_index() tells them apart.
inline Launch one_thread_each(std::size_t count, cudaStream_t stream) {
  return {static_cast<unsigned>(ceil_div<std::size_t>(count, kBlock)), kBlock, stream};
}

__device__ inline int thread_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

// The same for warps, of which there may be as many as an int counts, though not as many threads.
__device__ inline int warp_index() {
  return static_cast<int>(blockIdx.x * (blockDim.x / kWarp) + threadIdx.x / kWarp);
}

// CUDA otherwise loads a kernel at its first launch.
template <class Kernel>
void load_now(Kernel* kernel) {
  cudaFuncAttributes unused{};
  check(cudaFuncGetAttributes(&unused, kernel), "cudaFuncGetAttributes");
}

}  // namespace nnladder::cuda
