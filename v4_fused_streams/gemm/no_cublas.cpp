// Takes the place of cublas.cpp where the CUDA toolkit comes without cuBLAS.
#include <stdexcept>

#include "v4_fused_streams/gemm/cublas.hpp"

namespace nnladder::v4 {

std::string cublas_obstacle() { return "this build was made without cuBLAS's headers"; }

Cublas::Cublas(Precision precision, void* /*workspace*/) : precision_(precision) {
  throw std::runtime_error(cublas_obstacle());
}

void Cublas::multiply(const Problem& /*problem*/, cudaStream_t /*stream*/) const {
  throw std::runtime_error(cublas_obstacle());
}

}  // namespace nnladder::v4
