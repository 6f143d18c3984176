// Solution 6. Vector loads
// c[m][n] = a[m][k] * b[k][n], where n and k are multiples of 4.
#include "exercises/exercise.cuh"

constexpr int kSide = 64;   // a block owns kSide x kSide elements of c
constexpr int kDepth = 16;  // values of k in a K-tile
constexpr int kEach = 4;    // a thread owns kEach x kEach of them
constexpr int kAcross = kSide / kEach;
constexpr int kThreads = kAcross * kAcross;
static_assert(kSide * kDepth == 4 * kThreads);

// Four values of a row, from `column` on, or zeros outside the matrix.
__device__ float4 load_four(const float* matrix, int rows, int columns, int row, int column) {
  if (row >= rows || column >= columns) return make_float4(0, 0, 0, 0);
  // The matrix starts at a multiple of 16 bytes, and both `columns` and `column` are multiples of 4.
  return *reinterpret_cast<const float4*>(&matrix[row * columns + column]);
}

__global__ void gemm_kernel(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ __align__(16) float a_tile[kSide][kDepth];
  __shared__ __align__(16) float b_tile[kDepth][kSide];
  const int first_row = blockIdx.y * kSide;
  const int first_column = blockIdx.x * kSide;
  const int my_row = threadIdx.x / kAcross * kEach;  // within the block's tile
  const int my_column = threadIdx.x % kAcross * kEach;
  // The four values of each tile that this thread copies.
  const int a_row = threadIdx.x * 4 / kDepth;
  const int a_k = threadIdx.x * 4 % kDepth;
  const int b_k = threadIdx.x * 4 / kSide;
  const int b_column = threadIdx.x * 4 % kSide;

  float sums[kEach][kEach] = {};
  for (int first_k = 0; first_k < k; first_k += kDepth) {
    *reinterpret_cast<float4*>(&a_tile[a_row][a_k]) = load_four(a, m, k, first_row + a_row, first_k + a_k);
    *reinterpret_cast<float4*>(&b_tile[b_k][b_column]) =
        load_four(b, k, n, first_k + b_k, first_column + b_column);
    __syncthreads();  // both tiles are complete
    for (int l = 0; l < kDepth; ++l) {
      float left[kEach];
      float right[kEach];
      for (int i = 0; i < kEach; ++i) left[i] = a_tile[my_row + i][l];
      for (int j = 0; j < kEach; ++j) right[j] = b_tile[l][my_column + j];
      for (int i = 0; i < kEach; ++i) {
        for (int j = 0; j < kEach; ++j) sums[i][j] += left[i] * right[j];
      }
    }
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
