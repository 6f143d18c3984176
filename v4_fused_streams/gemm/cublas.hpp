// cuBLAS, loaded when it is first asked for, so that every other stage runs without it.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "common/train/job.hpp"

struct cublasContext;

namespace nnladder::v4 {

// Why cuBLAS cannot be loaded; empty if it can.
std::string cublas_obstacle();

class Cublas {
 public:
  // A row-major operand of c[m][n] = sum over k of a(m, k) * b(n, k).
  struct Operand {
    const void* data;  // BF16 or FP16 if that is the precision, else float
    bool along;        // whether k runs along its rows
  };

  explicit Cublas(Precision precision);
  void multiply(Operand a, Operand b, float* c, int m, int n, int k, cudaStream_t stream) const;

 private:
  Precision precision_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace nnladder::v4
