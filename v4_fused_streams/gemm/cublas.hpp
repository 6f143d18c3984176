// cuBLASLt, loaded when it is first asked for, so that every other stage runs without it.
#pragma once

#include <cuda_runtime_api.h>

#include <compare>
#include <memory>
#include <string>

#include "common/train/job.hpp"

namespace nnladder::v4 {

// Why it cannot be loaded; empty if it can.
std::string cublas_obstacle();

// For one stream at a time, since it has one workspace.
class Cublas {
 public:
  // A row-major operand of c[m][n] = sum over k of a(m, k) * b(n, k).
  struct Operand {
    const void* data;  // BF16 or FP16 if that is the precision, else float
    bool along;        // whether k runs along its rows

    auto operator<=>(const Operand&) const = default;
  };

  struct Result {
    void* c;
    bool is_fp32;  // else c and the biases have the operands' type
    const void* biases = nullptr;
    bool has_relu = false;  // behind the biases

    auto operator<=>(const Result&) const = default;
  };

  struct Problem {
    Operand a;
    Operand b;
    Result result;
    int m;
    int n;
    int k;

    auto operator<=>(const Problem&) const = default;
  };

  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20U;  // as NVIDIA recommends for Hopper

  // Without a workspace in device memory, the library has fewer kernels to choose from.
  explicit Cublas(Precision precision, void* workspace = nullptr);

  void multiply(const Problem& problem, cudaStream_t stream) const;

 private:
  struct Library;

  Precision precision_;
  std::shared_ptr<Library> library_;
};

}  // namespace nnladder::v4
