// What host and device code share.
#pragma once

#ifdef __CUDACC__
#define NNL_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define NNL_HOST_DEVICE inline
#endif

namespace nnladder {

template <class T>
NNL_HOST_DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
NNL_HOST_DEVICE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace nnladder
