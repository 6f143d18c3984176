// Solution 2. Tiles in shared memory
// c[m][n] = a[m][k] * b[k][n]. A block owns a tile of c, and a thread one element of it.
#include "exercises/exercise.cuh"

constexpr int kTile = 32;

__global__ void gemm_kernel(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int row = blockIdx.y * kTile + y;
  const int column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int first_k = 0; first_k < k; first_k += kTile) {
    a_tile[y][x] = row < m && first_k + x < k ? a[row * k + first_k + x] : 0;
    b_tile[y][x] = first_k + y < k && column < n ? b[(first_k + y) * n + column] : 0;
    __syncthreads();  // both tiles are complete
    for (int l = 0; l < kTile; ++l) sum += a_tile[y][l] * b_tile[l][x];
    __syncthreads();  // nobody still reads them
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  launch(gemm_kernel, dim3(ceil_div(n, kTile), ceil_div(m, kTile)), dim3(kTile, kTile), a, b, c, m, n, k);
}
