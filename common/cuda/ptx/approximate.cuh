// The special function unit's own instructions, good to about two units in the last place. __expf and
// __fdividef wrap them in several more, for numbers below 1e-38. These take those for zero.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

__device__ inline float approximate_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float approximate_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace nnladder::cuda
