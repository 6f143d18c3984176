// Exercise 1. Coalescing
// c[m][n] = a[m][k] * b[k][n], with a thread for each element of c.
//
// The result is already right, but each request of a warp touches 32 sectors of memory. Change which thread
// owns which element, so that it touches 4 at most.
#include "exercises/exercise.cuh"

__global__ void gemm_kernel(const float* a, const float* b, float* c, int m, int n, int k) {
  // GAP: the 32 lanes of a warp have consecutive values of threadIdx.x.
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  const int column = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int l = 0; l < k; ++l) sum += a[row * k + l] * b[l * n + column];
  c[row * n + column] = sum;
}

void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  const dim3 block(32, 8);
  const dim3 grid(ceil_div(m, block.x), ceil_div(n, block.y));  // GAP: the grid must still cover c.
  launch(gemm_kernel, grid, block, a, b, c, m, n, k);
}
