// Stands in for common/cuda/ptx/bar.cuh.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

inline void sync_all() { emulator::block_barrier(); }

template <int kThreads>
void sync_some(int number = 1) {
  emulator::partial_barrier(number, kThreads);
}

}  // namespace nnladder::cuda
