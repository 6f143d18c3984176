// Solution 9. A convolution as an implicit GEMM
// y[image][row][column][filter] is the sum of w[filter][r][s][channel] * x[image][row + r - 1][column + s -
// 1][channel] over a 3 x 3 window and all channels. Outside the picture, x is zero.
#include "exercises/exercise.cuh"

constexpr int kTile = 32;
constexpr int kWindow = 3;

// `pixel` counts [image][row][column], and `l` counts [r][s][channel].
__device__ float im2col(const float* x, Pictures shape, int pixel, int l) {
  const int image = pixel / (shape.height * shape.width);
  const int row = pixel / shape.width % shape.height + l / shape.channels / kWindow - 1;
  const int column = pixel % shape.width + l / shape.channels % kWindow - 1;
  if (row < 0 || row >= shape.height || column < 0 || column >= shape.width) return 0;
  return x[((image * shape.height + row) * shape.width + column) * shape.channels + l % shape.channels];
}

__global__ void convolve_kernel(const float* x, const float* w, float* y, Pictures shape, int m, int n,
                                int k) {
  __shared__ float x_tile[kTile][kTile];
  __shared__ float w_tile[kTile][kTile + 1];
  const int lane = threadIdx.x;
  const int warp = threadIdx.y;
  const int row = blockIdx.x * kTile + warp;
  const int first_column = blockIdx.y * kTile;
  float sum = 0;
  for (int first_k = 0; first_k < k; first_k += kTile) {
    const int my_k = first_k + lane;
    x_tile[warp][lane] = row < m && my_k < k ? im2col(x, shape, row, my_k) : 0;
    w_tile[warp][lane] = first_column + warp < n && my_k < k ? w[(first_column + warp) * k + my_k] : 0;
    __syncthreads();  // both tiles are complete
    for (int l = 0; l < kTile; ++l) sum += x_tile[warp][l] * w_tile[lane][l];
    __syncthreads();  // nobody still reads them
  }
  if (row < m && first_column + lane < n) y[row * n + first_column + lane] = sum;
}

void convolve(const float* x, const float* w, float* y, Pictures shape, int filters) {
  const int m = shape.images * shape.height * shape.width;
  const int k = kWindow * kWindow * shape.channels;
  const dim3 grid(ceil_div(m, kTile), ceil_div(filters, kTile));
  launch(convolve_kernel, grid, dim3(kTile, kTile), x, w, y, shape, m, filters, k);
}
