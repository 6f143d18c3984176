// Stands in for common/cuda/ptx/bar.cuh.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

inline void sync_all() { emulator::block_barrier(); }

template <int kThreads>
void sync_first() {
  emulator::barrier_of_first(kThreads);
}

}  // namespace nnladder::cuda
