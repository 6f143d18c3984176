// Stands in for common/cuda/ptx/approximate.cuh.
#pragma once

#include <cmath>

namespace nnladder::cuda {

inline float approximate_exp2(float x) { return std::exp2(x); }
inline float approximate_reciprocal(float x) { return 1 / x; }

}  // namespace nnladder::cuda
