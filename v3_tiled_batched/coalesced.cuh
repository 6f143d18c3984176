// v3.coalesced
// Bottleneck: in the forward GEMM, the lanes of v3.batched read w a whole row apart: a warp's request touches
//             32 sectors of memory where 4 would do.
// Remedy:     the lanes share out each sum, so that they read neighbouring k, with as many loads as before.
// Benchmark:  epoch/mlp-wide:2048/v3.coalesced
#pragma once

#include "common/cuda/warp.cuh"
#include "v3_tiled_batched/batched.cuh"

namespace nnladder::v3 {

// A warp owns 32 elements of a row of c, as in batched_gemm. But it works through them one after another, and
// each lane keeps one result to store.
template <class T, class A, class B>
__global__ void coalesced_gemm(A a, B b, Result<T> result) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const int first_column = result.first_column + blockIdx.y * cuda::kWarp;
  const int columns = min(cuda::kWarp, result.n - first_column);
  const int lane = threadIdx.x;
  if (row >= result.m) return;
  T kept = 0;
  for (int turn = 0; turn < columns; ++turn) {
    T share = 0;
    for (int k = result.first_k() + lane, end = result.end_k(); k < end; k += cuda::kWarp) {
      share += value_or_zero(a.find(row, k)) * value_or_zero(b.find(first_column + turn, k));
    }
    const T sum = cuda::warp_sum(share);
    if (lane == turn) kept = sum;
  }
  if (lane < columns) *result.at(row, first_column + lane) = kept;
}

struct Coalesced : Batched {
  template <class T, class A, class B>
  static void multiply(const Work& work, const A& a, const B& b, const Result<T>& result, int sm_count,
                       cudaStream_t stream) {
    if constexpr (B::kAlongK) {
      cuda::launch(work, coalesced_gemm<T, A, B>, shape_for(result, stream), a, b, result);
    } else {  // b runs along n, as in both gradients, so those loads are coalesced already
      Batched::multiply(work, a, b, result, sm_count, stream);
    }
  }
};

}  // namespace nnladder::v3
