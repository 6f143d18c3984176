// Exercise 10. A fused epilogue
// y[m][n] = max(0, x[m][k] * w[n][k]^T + bias[n]): a dense layer with its ReLU.
//
// The result is already right, but three kernels write y, and two read it back. Make it one kernel, which
// writes each element once.
#include "exercises/exercise.cuh"

constexpr int kTile = 32;

__global__ void dense_kernel(const float* x, const float* w, float* y, int m, int n, int k) {
  __shared__ float x_tile[kTile][kTile];
  __shared__ float w_tile[kTile][kTile + 1];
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
  const int column = first_column + lane;
  if (row < m && column < n) y[row * n + column] = sum;  // GAP: the sum is still in a register here.
}

__global__ void bias_kernel(const float* bias, float* y, int m, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < m * n) y[i] += bias[i % n];
}

__global__ void relu_kernel(float* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = fmaxf(y[i], 0);
}

void dense(const float* x, const float* w, const float* bias, float* y, int m, int n, int k) {
  const dim3 grid(ceil_div(n, kTile), ceil_div(m, kTile));
  launch(dense_kernel, grid, dim3(kTile, kTile), x, w, y, m, n, k);
  launch(bias_kernel, ceil_div(m * n, 256), 256, bias, y, m, n);
  launch(relu_kernel, ceil_div(m * n, 256), 256, y, m * n);
}
