// Exercise 2. Tiles in shared memory
// c[m][n] = a[m][k] * b[k][n]. A block owns a tile of c, and a thread one element of it.
//
// Have the block copy a tile of a and a tile of b to shared memory, and multiply from there. The sizes need
// not be multiples of kTile.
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
    // GAP: copy one element of each tile, or a zero where the tile reaches past the matrix.
    // GAP: this loop needs two barriers. Where?
    for (int l = 0; l < kTile; ++l) sum += a_tile[y][l] * b_tile[l][x];
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

void gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  launch(gemm_kernel, dim3(ceil_div(n, kTile), ceil_div(m, kTile)), dim3(kTile, kTile), a, b, c, m, n, k);
}
