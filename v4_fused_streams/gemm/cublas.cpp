#include "v4_fused_streams/gemm/cublas.hpp"

#include <cublasLt.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <bit>
#include <map>
#include <optional>
#include <stdexcept>

namespace nnladder::v4 {
namespace {

std::string library_name() { return fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR); }

void* library() {
  static void* const kLibrary = [] {
    void* found = dlopen(library_name().c_str(), RTLD_LAZY);
    return found != nullptr ? found : dlopen((NNL_CUDA_LIBRARIES "/" + library_name()).c_str(), RTLD_LAZY);
  }();
  return kLibrary;
}

void* find(const char* name) {
  void* function = library() != nullptr ? dlsym(library(), name) : nullptr;
  if (function == nullptr)
    throw std::runtime_error(fmt::format("cannot load {} from {}", name, library_name()));
  return function;
}

// The library's function cublasLtNAME, which is looked up once.
#define NNL_LT(name)                                                                                    \
  [] {                                                                                                  \
    static auto* const kFunction = reinterpret_cast<decltype(&cublasLt##name)>(find("cublasLt" #name)); \
    return kFunction;                                                                                   \
  }()

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(fmt::format("cuBLASLt failed: {}", NNL_LT(GetStatusString)(status)));
}

template <class Handle>
using Owner = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle, class... Parameters, class... Arguments>
Owner<Handle> create(cublasStatus_t (*make)(Handle*, Parameters...), cublasStatus_t (*destroy)(Handle),
                     Arguments... arguments) {
  Handle handle = nullptr;
  check(make(&handle, arguments...));
  return {handle, destroy};
}

// cuBLAS is column-major, so it sees the transpose of each of our matrices.
Owner<cublasLtMatrixLayout_t> layout_of(cudaDataType type, int rows, int columns) {
  return create(NNL_LT(MatrixLayoutCreate), NNL_LT(MatrixLayoutDestroy), type, columns, rows, columns);
}

}  // namespace

// One GEMM as the library wants it described. It is asked for c's transpose, and so takes b first.
class Matmul {
 public:
  Matmul(cublasLtHandle_t handle, void* workspace, Precision precision, const Cublas::Problem& p)
      : handle_(handle),
        workspace_(workspace),
        operation_(create(NNL_LT(MatmulDescCreate), NNL_LT(MatmulDescDestroy),
                          precision == Precision::kTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                          CUDA_R_32F)),
        a_(p.a.along ? layout_of(type_of(precision), p.m, p.k) : layout_of(type_of(precision), p.k, p.m)),
        b_(p.b.along ? layout_of(type_of(precision), p.n, p.k) : layout_of(type_of(precision), p.k, p.n)),
        c_(layout_of(p.result.is_fp32 ? CUDA_R_32F : type_of(precision), p.m, p.n)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, p.b.along ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, p.a.along ? CUBLAS_OP_N : CUBLAS_OP_T);
    if (p.result.biases != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          p.result.has_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.result.biases);
    }
    choose_kernel(p.b.data, p.a.data, p.result.c);
  }

  void run(const Cublas::Problem& p, cudaStream_t stream) const {
    if (!kernel_)
      throw std::runtime_error(fmt::format("cuBLASLt has no kernel for {} x {} x {}", p.m, p.n, p.k));
    const float one = 1;
    const float zero = 0;
    check(NNL_LT(Matmul)(handle_, operation_.get(), &one, p.b.data, b_.get(), p.a.data, a_.get(), &zero,
                         p.result.c, c_.get(), p.result.c, c_.get(), &*kernel_, workspace_, workspace_bytes(),
                         stream));
  }

 private:
  static cudaDataType type_of(Precision precision) {
    if (precision == Precision::kBf16) return CUDA_R_16BF;
    return precision == Precision::kFp16 ? CUDA_R_16F : CUDA_R_32F;
  }

  std::size_t workspace_bytes() const { return workspace_ != nullptr ? Cublas::kWorkspaceBytes : 0; }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, const Value& value) {
    check(NNL_LT(MatmulDescSetAttribute)(operation_.get(), attribute, static_cast<const void*>(&value),
                                         sizeof(Value)));
  }

  // The library's first choice. Timing several might find a faster one, but then a seed would not fix the
  // bits.
  void choose_kernel(const void* first, const void* second, const void* result) {
    const auto wishes = create(NNL_LT(MatmulPreferenceCreate), NNL_LT(MatmulPreferenceDestroy));
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(NNL_LT(MatmulPreferenceSetAttribute)(wishes.get(), attribute, &value, sizeof value));
    };
    const auto alignment_of = [](const void* data) {
      return 1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(data) | 256U);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes());
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(first));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(second));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(result));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(result));
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = NNL_LT(MatmulAlgoGetHeuristic)(
        handle_, operation_.get(), b_.get(), a_.get(), c_.get(), c_.get(), wishes.get(), 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status);
    if (found > 0) kernel_ = best.algo;
  }

  cublasLtHandle_t handle_;
  void* workspace_;
  Owner<cublasLtMatmulDesc_t> operation_;
  Owner<cublasLtMatrixLayout_t> a_;
  Owner<cublasLtMatrixLayout_t> b_;
  Owner<cublasLtMatrixLayout_t> c_;
  std::optional<cublasLtMatmulAlgo_t> kernel_;
};

struct Cublas::Library {
  void* workspace = nullptr;
  Owner<cublasLtHandle_t> handle = create(NNL_LT(Create), NNL_LT(Destroy));
  std::map<Problem, Matmul> matmuls;  // every step asks for the same ones
};

std::string cublas_obstacle() { return library() != nullptr ? "" : "cannot load " + library_name(); }

Cublas::Cublas(Precision precision, void* workspace)
    : precision_(precision), library_(std::make_shared<Library>()) {
  library_->workspace = workspace;
}

void Cublas::multiply(const Problem& problem, cudaStream_t stream) const {
  Library& own = *library_;
  own.matmuls.try_emplace(problem, own.handle.get(), own.workspace, precision_, problem)
      .first->second.run(problem, stream);
}

}  // namespace nnladder::v4
