#include "v4_fused_streams/gemm/cublas.hpp"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <stdexcept>

namespace nnladder::v4 {
namespace {

using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                              const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

std::string library_name() { return fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR); }

void* library() {
  static void* const kLibrary = [] {
    void* found = dlopen(library_name().c_str(), RTLD_LAZY);
    return found != nullptr ? found : dlopen((NNL_CUDA_LIBRARIES "/" + library_name()).c_str(), RTLD_LAZY);
  }();
  return kLibrary;
}

template <class Function>
Function* find(const char* name) {
  void* function = library() != nullptr ? dlsym(library(), name) : nullptr;
  if (function == nullptr)
    throw std::runtime_error(fmt::format("cannot load {} from {}", name, library_name()));
  return reinterpret_cast<Function*>(function);
}

void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(fmt::format(
      "{} failed: {}", what, find<decltype(cublasGetStatusString)>("cublasGetStatusString")(status)));
}

}  // namespace

std::string cublas_obstacle() { return library() != nullptr ? "" : "cannot load " + library_name(); }

Cublas::Cublas(Precision precision) : precision_(precision) {
  cublasHandle_t handle = nullptr;
  check(find<decltype(cublasCreate_v2)>("cublasCreate_v2")(&handle), "cublasCreate");
  handle_.reset(handle, find<decltype(cublasDestroy_v2)>("cublasDestroy_v2"));
}

void Cublas::multiply(Operand a, Operand b, float* c, int m, int n, int k, cudaStream_t stream) const {
  static auto* const kSetStream = find<decltype(cublasSetStream_v2)>("cublasSetStream_v2");
  static auto* const kGemm = find<GemmEx>("cublasGemmEx");
  const cudaDataType type = precision_ == Precision::kBf16
                                ? CUDA_R_16BF
                                : (precision_ == Precision::kFp16 ? CUDA_R_16F : CUDA_R_32F);
  const cublasComputeType_t compute =
      precision_ == Precision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const float one = 1;
  const float zero = 0;
  check(kSetStream(handle_.get(), stream), "cublasSetStream");
  // cuBLAS is column-major, so it is asked for c's transpose, with the operands swapped.
  check(kGemm(handle_.get(), b.along ? CUBLAS_OP_T : CUBLAS_OP_N, a.along ? CUBLAS_OP_N : CUBLAS_OP_T, n, m,
              k, &one, b.data, type, b.along ? k : n, a.data, type, a.along ? k : m, &zero, c, CUDA_R_32F, n,
              compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
}

}  // namespace nnladder::v4
