// Solution 4. A transpose
// out[columns][rows] = in[rows][columns]^T. A block owns a tile, and a thread one element of it.
#include "exercises/exercise.cuh"

constexpr int kTile = 32;

__global__ void transpose_kernel(const float* in, float* out, int rows, int columns) {
  const int first_row = blockIdx.y * kTile;
  const int first_column = blockIdx.x * kTile;
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  __shared__ float tile[kTile][kTile + 1];
  if (first_row + y < rows && first_column + x < columns) {
    tile[y][x] = in[(first_row + y) * columns + first_column + x];
  }
  __syncthreads();  // the tile is complete
  if (first_column + y < columns && first_row + x < rows) {
    out[(first_column + y) * rows + first_row + x] = tile[x][y];
  }
}

void transpose(const float* in, float* out, int rows, int columns) {
  const dim3 grid(ceil_div(columns, kTile), ceil_div(rows, kTile));
  launch(transpose_kernel, grid, dim3(kTile, kTile), in, out, rows, columns);
}
