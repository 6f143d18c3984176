// Stands in for cuBLASLt, so that the kernels around it are tested too.
#include "v4_fused_streams/gemm/cublas.hpp"

#include "common/cuda/ptx/mma.cuh"

namespace nnladder::v4 {
namespace {

float read(Precision format, const void* values, int index) {
  if (format == Precision::kBf16) return static_cast<float>(static_cast<const __nv_bfloat16*>(values)[index]);
  if (format == Precision::kFp16) return static_cast<float>(static_cast<const __half*>(values)[index]);
  return static_cast<const float*>(values)[index];
}

void write(Precision format, void* values, int index, float value) {
  if (format == Precision::kBf16) {
    static_cast<__nv_bfloat16*>(values)[index] = __nv_bfloat16(value);
  } else if (format == Precision::kFp16) {
    static_cast<__half*>(values)[index] = __half(value);
  } else {
    static_cast<float*>(values)[index] = value;
  }
}

}  // namespace

std::string cublas_obstacle() { return ""; }

Cublas::Cublas(Precision precision, void* /*workspace*/) : precision_(precision) {}

void Cublas::multiply(const Problem& problem, cudaStream_t /*stream*/) const {
  const Precision format = problem.result.is_fp32 ? Precision::kFp32 : precision_;
  const auto at = [&](Operand operand, int side, int i, int l) {
    const float value = read(precision_, operand.data, operand.along ? i * problem.k + l : l * side + i);
    return precision_ == Precision::kTf32 ? __uint_as_float(cuda::round_to_tf32(value)) : value;
  };
  for (int row = 0; row < problem.m; ++row) {
    for (int column = 0; column < problem.n; ++column) {
      float sum = 0;
      for (int l = 0; l < problem.k; ++l)
        sum += at(problem.a, problem.m, row, l) * at(problem.b, problem.n, column, l);
      if (problem.result.biases != nullptr) sum += read(format, problem.result.biases, column);
      write(format, problem.result.c, row * problem.n + column, problem.result.has_relu && sum < 0 ? 0 : sum);
    }
  }
}

}  // namespace nnladder::v4
