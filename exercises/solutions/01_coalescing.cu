// Solution 1. Coalescing
// c[m][n] = a[m][k] * b[k][n], with a thread for each element of c.
#include "exercises/exercise.cuh"

__global__ void gemm_kernel(const float* a, const float* b, float* c, int m, int n, int k) {
  // Lanes run along a row, so they read neighbours in b, write neighbours in c, and share one value of a.
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int l = 0; l < k; ++l) sum += a[row * k + l] * b[l * n + column];
  c[row * n + column] = sum;
}

void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  const dim3 block(32, 8);
  const dim3 grid(ceil_div(n, block.x), ceil_div(m, block.y));
  launch(gemm_kernel, grid, block, a, b, c, m, n, k);
}
