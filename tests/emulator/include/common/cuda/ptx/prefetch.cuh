// Stands in for common/cuda/ptx/prefetch.cuh. A prefetch changes no result.
#pragma once

namespace nnladder::cuda {

template <class T>
void prefetch(const T* /*first*/, int /*count*/) {}

}  // namespace nnladder::cuda
