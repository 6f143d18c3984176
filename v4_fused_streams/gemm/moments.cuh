// The sums from which batch norm gets each channel's mean and variance. A GEMM takes them over each tile
// while its accumulators are on the chip, which saves reading the whole output again.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

// Of one channel, in some of the rows.
struct Moments {
  float count;
  float mean;
  float squares;  // of the distances from that mean
};

constexpr int kFewestRowsOfPart = 16;

// Plain sums of squares would cancel where the mean is far from zero. So these count from one of the values.
struct ShiftedSums {
  float shift;
  float sum = 0;
  float squares = 0;

  __device__ void add(float value) {
    sum += value - shift;
    squares += (value - shift) * (value - shift);
  }
  __device__ void add(const Moments& part) {
    const float distance = part.mean - shift;
    sum += part.count * distance;
    squares += part.squares + part.count * distance * distance;
  }
  __device__ Moments of(float count) const {
    const float distance = sum / count;
    const float spread = squares - sum * distance;
    return {count, shift + distance, spread < 0 ? 0 : spread};
  }
};

// Batch norm will read the value as it is stored, and its statistics must be of the same.
template <class T>
__device__ float as_stored(float value) {
  return static_cast<float>(static_cast<T>(value));
}

// A thread owns 16 bytes of each of `run` rows.
template <class T>
__global__ void moments_kernel(const T* matrix, int rows, int pitch, int run, MomentParts to) {
  constexpr int kWidth = 16 / sizeof(T);
  const int part = cuda::thread_index() / (pitch / kWidth);
  const int column = cuda::thread_index() % (pitch / kWidth) * kWidth;
  const int count = min(run, rows - part * run);
  cuda::await_previous_kernel();
  if (cuda::thread_index() == 0) *to.count = ceil_div(rows, run);
  if (count <= 0) return;
  const T* first = matrix + (part * run * pitch + column);
  ShiftedSums sums[kWidth];
#pragma unroll
  for (int j = 0; j < kWidth; ++j) sums[j] = {static_cast<float>(first[j])};
#pragma unroll 8
  for (int row = 0; row < count; ++row) {
    const auto values = cuda::load<kWidth>(first + row * pitch).template as<float>();
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sums[j].add(values[j]);
  }
#pragma unroll
  for (int j = 0; j < kWidth; ++j) to.parts[part * pitch + column + j] = sums[j].of(count);
}

// For a matrix that did not come straight from one of our GEMMs.
template <class T>
void measure(const T* matrix, int rows, int pitch, const MomentParts& to, const StreamContext& context) {
  constexpr int kMostParts = 2048;
  const int run = std::max(kFewestRowsOfPart, ceil_div(rows, kMostParts));
  const int threads = ceil_div(rows, run) * (pitch / static_cast<int>(16 / sizeof(T)));
  cuda::launch({"moments", 1.0 * rows * pitch * sizeof(T)}, moments_kernel<T>,
               context.launch(ceil_div(threads, cuda::kBlock), cuda::kBlock), matrix, rows, pitch, run, to);
}

}  // namespace nnladder::v4
