// Exercise 4. A transpose
// out[columns][rows] = in[rows][columns]^T. A block owns a tile, and a thread one element of it.
//
// The result is already right, and the loads are coalesced, but the stores run down a column. Pass the tile
// through shared memory, so that both are coalesced and no bank conflict is left.
#include "exercises/exercise.cuh"

constexpr int kTile = 32;

__global__ void transpose_kernel(const float* in, float* out, int rows, int columns) {
  const int first_row = blockIdx.y * kTile;
  const int first_column = blockIdx.x * kTile;
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  // GAP: a thread need not store the element that it loaded.
  if (first_row + y < rows && first_column + x < columns) {
    out[(first_column + x) * rows + first_row + y] = in[(first_row + y) * columns + first_column + x];
  }
}

void transpose(const float* in, float* out, int rows, int columns) {
  const dim3 grid(ceil_div(columns, kTile), ceil_div(rows, kTile));
  launch(transpose_kernel, grid, dim3(kTile, kTile), in, out, rows, columns);
}
