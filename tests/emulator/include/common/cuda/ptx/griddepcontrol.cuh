// Stands in for common/cuda/ptx/griddepcontrol.cuh, with what the instructions do spelled out.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

inline void release_next_kernel() {}
inline void await_previous_kernel() { emulator::await_unseen_writes(); }

}  // namespace nnladder::cuda
