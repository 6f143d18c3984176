#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "common/cuda/runtime.hpp"
#include "common/portable.hpp"

// A kernel that needs Ampere's instructions keeps its body under this, so that it still compiles for Turing.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
#define NNL_TENSOR_CORES
#endif

namespace nnladder::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;  // threads, where a kernel has no reason for another number

struct Launch {
  dim3 grid;
  dim3 block;
  cudaStream_t stream = nullptr;
  std::size_t shared_bytes = 0;
  // Programmatic dependent launch: the kernel may start before the one ahead of it in the stream has
  // ended, and must then wait for that one itself.
  bool early = false;
};

// kernel<<<grid, block, shared_bytes, stream>>>(arguments...), checked.
template <class... Parameters, class... Arguments>
void launch(const char* name, void (*kernel)(Parameters...), const Launch& shape,
            const Arguments&... arguments) {
  constexpr std::size_t kSharedBytesByDefault = 48 * 1024;
  if (shape.shared_bytes > kSharedBytesByDefault) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shape.shared_bytes)),
          name);
  }
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{shape.grid,   shape.block, shape.shared_bytes,
                                  shape.stream, &early,      shape.early ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

// At least `count` threads in a row; thread_index() tells them apart.
inline Launch one_thread_each(std::size_t count, cudaStream_t stream) {
  return {static_cast<unsigned>(ceil_div<std::size_t>(count, kBlock)), kBlock, stream};
}

__device__ inline int thread_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

}  // namespace nnladder::cuda
