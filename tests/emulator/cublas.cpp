// Stands in for cuBLAS, so that the kernels around it are tested too.
#include "v4_fused_streams/gemm/cublas.hpp"

#include "common/cuda/ptx/mma.cuh"

namespace nnladder::v4 {

std::string cublas_obstacle() { return ""; }

Cublas::Cublas(Precision precision) : precision_(precision) {}

void Cublas::multiply(Operand a, Operand b, float* c, int m, int n, int k, cudaStream_t /*stream*/) const {
  const auto at = [&](Operand operand, int side, int i, int l) {
    const int index = operand.along ? i * k + l : l * side + i;
    if (precision_ == Precision::kBf16)
      return static_cast<float>(static_cast<const __nv_bfloat16*>(operand.data)[index]);
    if (precision_ == Precision::kFp16)
      return static_cast<float>(static_cast<const __half*>(operand.data)[index]);
    const float value = static_cast<const float*>(operand.data)[index];
    return precision_ == Precision::kTf32 ? __uint_as_float(cuda::round_to_tf32(value)) : value;
  };
  for (int i = 0; i < m * n; ++i) {
    c[i] = 0;
    for (int l = 0; l < k; ++l) c[i] += at(a, m, i / n, l) * at(b, n, i % n, l);
  }
}

}  // namespace nnladder::v4
