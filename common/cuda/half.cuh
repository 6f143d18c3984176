// The two 16-bit formats. BF16 has FP32's range and 8 bits of precision. FP16 has 11 bits, and ends at
// 65,504.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

namespace nnladder::cuda {

using Bf16 = __nv_bfloat16;
using Fp16 = __half;

template <class T>
constexpr bool kIsFp16 = std::is_same_v<T, Fp16>;

}  // namespace nnladder::cuda
