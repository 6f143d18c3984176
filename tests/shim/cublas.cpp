// Stands in for cuBLAS, so that the kernels around it are tested too.
#include "v4_fused_streams/cublas.hpp"

#include <cuda_bf16.h>

namespace nnladder::v4 {

std::string cublas_obstacle() { return ""; }

Cublas::Cublas(Precision precision) : precision_(precision) {}

void Cublas::multiply(Operand a, Operand b, float* c, int m, int n, int k, cudaStream_t /*stream*/) const {
  const auto at = [&](Operand operand, int side, int i, int l) {
    const int index = operand.along ? i * k + l : l * side + i;
    return precision_ == Precision::kBf16
               ? static_cast<float>(static_cast<const __nv_bfloat16*>(operand.data)[index])
               : static_cast<const float*>(operand.data)[index];
  };
  for (int i = 0; i < m * n; ++i) {
    c[i] = 0;
    for (int l = 0; l < k; ++l) c[i] += at(a, m, i / n, l) * at(b, n, i % n, l);
  }
}

}  // namespace nnladder::v4
