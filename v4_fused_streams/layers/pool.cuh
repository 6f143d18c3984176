// The layers that no GEMM can absorb: a pool other than 2x2 behind a convolution, an activation with no
// GEMM before it, softmax. Each still takes the activation after it along.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/cuda/warp.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4 {

struct WindowMaximum {
  Quad value;
  Pack<int, 4> place;  // in the window, in reading order
};

template <class T>
__device__ WindowMaximum window_maximum(const PackedLayer& layer, const T* input, int sample, int y, int x,
                                        int channel) {
  const int corner = (sample * layer.in.height + y * layer.kernel) * layer.in.width + x * layer.kernel;
  WindowMaximum best{};
  for (int place = 0; place < layer.kernel * layer.kernel; ++place) {
    const int pixel = corner + place / layer.kernel * layer.in.width + place % layer.kernel;
    const Quad values = load<4>(input + (pixel * layer.in.pitch + channel)).template as<float>();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (place == 0 || beats(values[j], best.value[j])) {
        best.value[j] = values[j];
        best.place[j] = place;
      }
    }
  }
  return best;
}

// A thread owns four channels of one output pixel.
template <class T>
__global__ void pool_forward_kernel(FusedLayer<T> fused, PixelGrid grid, const T* input, int rows) {
  const int i = cuda::thread_index() * 4;
  cuda::await_previous_kernel();
  if (i >= rows * fused.out.size()) return;
  const int channel = i % fused.out.pitch;
  const auto [sample, y, x] = grid.locate(i / fused.out.pitch);
  const Quad best = window_maximum(fused.layer, input, sample, y, x, channel).value;
  store(fused.output + i,
        activate_pack(fused.activation, best, channel, fused.out.channels).template as<T>());
}

// A thread owns four channels of one input pixel.
template <class T>
__global__ void pool_backward_kernel(FusedLayer<T> fused, PixelGrid grid, PassBack<T> previous, int rows) {
  const PackedLayer& layer = fused.layer;
  const int pixel = cuda::thread_index() * 4 / layer.in.pitch;
  const int channel = cuda::thread_index() * 4 % layer.in.pitch;
  cuda::await_previous_kernel();
  if (pixel >= rows * layer.in.pixels()) return;
  const auto [sample, y, x] = grid.locate(pixel);
  const int out_y = y / layer.kernel;
  const int out_x = x / layer.kernel;
  Quad dx[1] = {};
  if (out_y < layer.out.height && out_x < layer.out.width) {
    const WindowMaximum best = window_maximum(layer, previous.output, sample, out_y, out_x, channel);
    const int out_pixel = (sample * layer.out.height + out_y) * layer.out.width + out_x;
    const Quad dy = load<4>(fused.gradient + (out_pixel * layer.out.pitch + channel)).template as<float>();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (best.place[j] == y % layer.kernel * layer.kernel + x % layer.kernel) dx[0][j] = dy[j];
    }
  }
  previous.store(pixel, channel, previous.fetch(pixel, channel), dx);
}

// A block of one warp owns one row.
template <class T>
__global__ void softmax_forward_kernel(FusedLayer<T> fused, const T* input) {
  const T* x = input + blockIdx.x * fused.out.pitch;
  const int size = fused.out.channels;
  cuda::await_previous_kernel();
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) largest = fmaxf(largest, static_cast<float>(x[i]));
  largest = cuda::warp_largest<float>({largest, 0}).value;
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

// For the profiler.
template <class T>
Work lone_work(const char* name, const FusedLayer<T>& fused, int rows, int passes) {
  return {name, 1.0 * passes * rows * (fused.layer.in.size() + fused.out.size()) * sizeof(T)};
}

template <class T>
void lone_forward(const FusedLayer<T>& fused, const T* input, int rows, const StreamContext& context) {
  if (fused.layer.kind == LayerKind::kSoftmax) {
    return cuda::launch(lone_work("softmax_forward", fused, rows, 1), softmax_forward_kernel<T>,
                        context.launch(rows, cuda::kWarp), fused, input);
  }
  cuda::launch(lone_work("pool_forward", fused, rows, 1), pool_forward_kernel<T>,
               context.launch(ceil_div(rows * fused.out.size() / 4, cuda::kBlock), cuda::kBlock), fused,
               PixelGrid(fused.out.height, fused.out.width), input, rows);
}

template <class T>
void lone_backward(const FusedLayer<T>& fused, const FusedLayer<T>& previous, int rows,
                   const StreamContext& context) {
  const Extent& in = fused.layer.in;
  const PassBack<T> pass_back(previous, in.pitch);
  if (fused.layer.kind == LayerKind::kSoftmax) {
    return cuda::launch(lone_work("softmax_backward", fused, rows, 2), softmax_backward_kernel<T>,
                        context.launch(rows, cuda::kWarp), fused, pass_back);
  }
  cuda::launch(lone_work("pool_backward", fused, rows, 2), pool_backward_kernel<T>,
               context.launch(ceil_div(rows * in.size() / 4, cuda::kBlock), cuda::kBlock), fused,
               PixelGrid(in.height, in.width), pass_back, rows);
}

}  // namespace nnladder::v4
