// Exercise 5. Register tiles
// c[m][n] = a[m][k] * b[k][n]. Each thread now owns 4 x 4 elements of c.
//
// Write the inner loop so that 8 values read from shared memory feed all 16 multiply-adds.
#include "exercises/exercise.cuh"

constexpr int kSide = 64;   // a block owns kSide x kSide elements of c
constexpr int kDepth = 16;  // values of k in a K-tile
constexpr int kEach = 4;    // a thread owns kEach x kEach of them
constexpr int kAcross = kSide / kEach;
constexpr int kThreads = kAcross * kAcross;

__global__ void gemm_kernel(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float a_tile[kSide][kDepth];
  __shared__ float b_tile[kDepth][kSide];
  const int first_row = blockIdx.y * kSide;
  const int first_column = blockIdx.x * kSide;
  const int my_row = threadIdx.x / kAcross * kEach;  // within the block's tile
  const int my_column = threadIdx.x % kAcross * kEach;

  float sums[kEach][kEach] = {};
  for (int first_k = 0; first_k < k; first_k += kDepth) {
    for (int i = threadIdx.x; i < kSide * kDepth; i += kThreads) {
      const int row = first_row + i / kDepth;
      const int a_k = first_k + i % kDepth;
      a_tile[i / kDepth][i % kDepth] = row < m && a_k < k ? a[row * k + a_k] : 0;
      const int b_k = first_k + i / kSide;
      const int column = first_column + i % kSide;
      b_tile[i / kSide][i % kSide] = b_k < k && column < n ? b[b_k * n + column] : 0;
    }
    __syncthreads();  // both tiles are complete
    // GAP: for each l below kDepth, copy this thread's kEach values of each tile to local arrays, which live
    // in registers. Then add the product of every pair to sums.
    __syncthreads();  // nobody still reads them
  }

  for (int i = 0; i < kEach; ++i) {
    for (int j = 0; j < kEach; ++j) {
      const int row = first_row + my_row + i;
      const int column = first_column + my_column + j;
      if (row < m && column < n) c[row * n + column] = sums[i][j];
    }
  }
}

void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  launch(gemm_kernel, dim3(ceil_div(n, kSide), ceil_div(m, kSide)), kThreads, a, b, c, m, n, k);
}
