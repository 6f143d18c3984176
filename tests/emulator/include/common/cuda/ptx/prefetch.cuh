// Stands in for common/cuda/ptx/prefetch.cuh. A hint to the caches changes no result.
#pragma once

namespace nnladder::cuda {

template <class T>
void prefetch(const T* /*first*/, int /*count*/) {}

template <class Bytes>
Bytes load_streaming(const Bytes* from) {
  return *from;
}
template <class Bytes>
void store_streaming(Bytes* to, const Bytes& bytes) {
  *to = bytes;
}

}  // namespace nnladder::cuda
