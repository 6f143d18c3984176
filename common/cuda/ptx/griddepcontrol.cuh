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

// The same, for a kernel that will need these arguments. Each 64 bytes of them miss the constant cache once,
// so it reads a word of each before the wait. The sleep does no harm, and keeps the compiler from dropping
// those.
template <class... Arguments>
__device__ void await_previous_kernel(const Arguments&... arguments) {
  unsigned bits = 0;
  const auto read = [&](const auto& argument) {
    unsigned words[sizeof argument / sizeof(unsigned)];
    memcpy(words, &argument, sizeof words);
    constexpr int kLast = sizeof words / sizeof(unsigned) - 1;
#pragma unroll
    for (int i = 0; i < kLast + 16; i += 16) bits += words[min(i, kLast)];
  };
  (read(arguments), ...);
  if (bits == ~0U) __nanosleep(0);
  await_previous_kernel();
}

}  // namespace nnladder::cuda
