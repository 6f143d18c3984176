// Softmax as a layer. Cross-entropy has its own, in loss.cuh.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/cuda/warp.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4 {

// A block of one warp owns one row.
template <class T>
__global__ void softmax_forward_kernel(FusedLayer<T> fused, const T* input) {
  const T* x = input + blockIdx.x * fused.out.pitch;
  const int size = fused.out.channels;
  cuda::await_previous_kernel();
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) largest = fmaxf(largest, static_cast<float>(x[i]));
  largest = cuda::warp_reduce(largest, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) sum += expf(static_cast<float>(x[i]) - largest);
  sum = cuda::warp_sum(sum);
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) {
    fused.output[blockIdx.x * fused.out.pitch + i] =
        static_cast<T>(expf(static_cast<float>(x[i]) - largest) / sum);
  }
}

// Likewise. Padding channels have y = 0, so they add nothing and get nothing.
template <class T>
__global__ void softmax_backward_kernel(FusedLayer<T> fused, PassBack<T> previous) {
  const int row = blockIdx.x;
  const int pitch = fused.out.pitch;
  const auto quad = [&](const T* matrix, int i) {
    return load<4>(matrix + (row * pitch + i)).template as<float>();
  };
  cuda::await_previous_kernel();
  float mean = 0;
  for (int i = threadIdx.x * 4; i < pitch; i += cuda::kWarp * 4) {
    for (int j = 0; j < 4; ++j) mean += quad(fused.output, i)[j] * quad(fused.gradient, i)[j];
  }
  mean = cuda::warp_sum(mean);
  for (int i = threadIdx.x * 4; i < pitch; i += cuda::kWarp * 4) {
    Quad dx[1];
    for (int j = 0; j < 4; ++j) dx[0][j] = quad(fused.output, i)[j] * (quad(fused.gradient, i)[j] - mean);
    previous.store(row, i, previous.fetch(row, i), dx);
  }
}

template <class T>
void softmax_forward(const FusedLayer<T>& fused, const T* input, int rows, const StreamContext& context) {
  cuda::launch(fused.passes("softmax_forward", rows, 1), softmax_forward_kernel<T>,
               context.launch(rows, cuda::kWarp), fused, input);
}

template <class T>
void softmax_backward(const FusedLayer<T>& fused, const FusedLayer<T>& previous, int rows,
                      const StreamContext& context) {
  cuda::launch(fused.passes("softmax_backward", rows, 2), softmax_backward_kernel<T>,
               context.launch(rows, cuda::kWarp), fused, PassBack<T>(previous, fused.layer.in.pitch));
}

}  // namespace nnladder::v4
