// Programmatic dependent launch (PDL), from Hopper on.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

// The next kernel may start once every block has called this or has ended.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The kernel's half of Launch::pdl. Waits until the kernels before this one have ended, then lets the next
// one start and run up to its own call. Before this call a kernel must write no global memory that the kernel
// just before it uses, and read none that it writes.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  release_next_kernel();
}

}  // namespace nnladder::cuda
