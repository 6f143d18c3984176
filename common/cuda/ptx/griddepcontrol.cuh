// Programmatic dependent launch (PDL), from Hopper on.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

// The kernel's half of Launch::pdl. Waits until the kernels before this one have ended, then lets the next
// one start and run up to its own call. Before this call a kernel must write no global memory, and read
// none that the kernel just before it writes.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace nnladder::cuda
