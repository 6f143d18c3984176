// Stands in for common/cuda/ptx/griddepcontrol.cuh, with what the instructions do spelled out.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

inline void release_next_kernel() {}
template <class... Arguments>
void await_previous_kernel(const Arguments&... /*needed*/) {
  emulator::await_unseen_writes();
}

}  // namespace nnladder::cuda
