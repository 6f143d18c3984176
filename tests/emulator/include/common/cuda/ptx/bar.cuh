// Stands in for common/cuda/ptx/bar.cuh.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

inline void sync_all() { emulator::block_barrier(); }

// The kernels that run here use it for a block's first threads alone.
template <int kThreads>
void sync_some() {
  emulator::barrier_of_first(kThreads);
}

}  // namespace nnladder::cuda
