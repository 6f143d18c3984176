// Solution 8. A reduction across a warp
// out[row][i] = exp(in[row][i]) / (the sum of those exponentials over the row). A warp owns a row.
#include "exercises/exercise.cuh"

constexpr int kWarp = 32;
constexpr int kRows = 8;  // of a block

// Every lane gets the largest of the warp's values.
__device__ float warp_max(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(0xffffffff, value, distance));
  }
  return value;
}

// Every lane gets the sum of the warp's values.
__device__ float warp_sum(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

__global__ void softmax_kernel(const float* in, float* out, int rows, int columns) {
  const int row = blockIdx.x * kRows + threadIdx.y;
  if (row >= rows) return;  // a whole warp leaves, so no shuffle lacks a lane
  in += row * columns;
  out += row * columns;
  // Subtracting the maximum changes no quotient, and keeps every exponential at or below 1.
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < columns; i += kWarp) largest = fmaxf(largest, in[i]);
  largest = warp_max(largest);
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += kWarp) sum += expf(in[i] - largest);
  sum = warp_sum(sum);
  for (int i = threadIdx.x; i < columns; i += kWarp) out[i] = expf(in[i] - largest) / sum;
}

void softmax(const float* in, float* out, int rows, int columns) {
  launch(softmax_kernel, ceil_div(rows, kRows), dim3(kWarp, kRows), in, out, rows, columns);
}
