// Solution 3. Bank conflicts
// y[m][n] = x[m][k] * w[n][k]^T, the GEMM of a dense layer, which keeps a row of weights for each output.
#include "exercises/exercise.cuh"

constexpr int kTile = 32;

__global__ void linear_kernel(const float* x, const float* w, float* y, int m, int n, int k) {
  __shared__ float x_tile[kTile][kTile];
  __shared__ float w_tile[kTile][kTile + 1];  // each row starts one bank further on than the last
  const int lane = threadIdx.x;
  const int warp = threadIdx.y;
  const int row = blockIdx.y * kTile + warp;
  const int first_column = blockIdx.x * kTile;
  float sum = 0;
  for (int first_k = 0; first_k < k; first_k += kTile) {
    const int my_k = first_k + lane;
    x_tile[warp][lane] = row < m && my_k < k ? x[row * k + my_k] : 0;
    w_tile[warp][lane] = first_column + warp < n && my_k < k ? w[(first_column + warp) * k + my_k] : 0;
    __syncthreads();  // both tiles are complete
    for (int l = 0; l < kTile; ++l) sum += x_tile[warp][l] * w_tile[lane][l];
    __syncthreads();  // nobody still reads them
  }
  if (row < m && first_column + lane < n) y[row * n + first_column + lane] = sum;
}

void linear(const float* x, const float* w, float* y, int m, int n, int k) {
  launch(linear_kernel, dim3(ceil_div(n, kTile), ceil_div(m, kTile)), dim3(kTile, kTile), x, w, y, m, n, k);
}
