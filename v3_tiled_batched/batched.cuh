// v3.batched
// Bottleneck: v2 pays a copy, eight launches and a wait for every sample, to occupy a few hundred threads.
// Remedy:     a whole batch a copy and a launch. The kernel is still one thread an output.
// Benchmark:  epoch/mlp:128/v3.batched
#pragma once

#include "v3_tiled_batched/operands.cuh"

namespace nnladder::v3 {

// A thread owns one element of c. Lanes run along a row of c, so that their stores are coalesced.
template <class T, class A, class B>
__global__ void batched_gemm(A a, B b, Result<T> result) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const int column = result.first_column + blockIdx.y * blockDim.x + threadIdx.x;
  if (row >= result.m || column >= result.n) return;
  T sum = 0;
  for (int k = result.first_k(), end = result.end_k(); k < end; ++k) {
    sum += value_or_zero(a.find(row, k)) * value_or_zero(b.find(column, k));
  }
  *result.at(row, column) = sum;
}

struct Batched {
  static constexpr bool kKeepsTransposed = false;
  static constexpr int kWidth = 1;  // values that a thread moves at once

  template <class T>
  static cuda::Launch shape_for(const Result<T>& result, cudaStream_t stream) {
    constexpr int kRows = cuda::kBlock / cuda::kWarp;
    const dim3 grid(ceil_div(result.m, kRows), ceil_div(result.columns(), cuda::kWarp), result.splits);
    return {grid, dim3(cuda::kWarp, kRows), stream};
  }

  template <class T, class A, class B>
  static void multiply(const Work& work, const A& a, const B& b, const Result<T>& result, int /*SMs*/,
                       cudaStream_t stream) {
    cuda::launch(work, batched_gemm<T, A, B>, shape_for(result, stream), a, b, result);
  }
};

}  // namespace nnladder::v3
