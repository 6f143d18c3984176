// The layers that no product can absorb: a pool other than 2x2 behind a convolution, an activation with no
// product before it, softmax. Each still takes the activation after it along.
#pragma once

#include "common/cuda/ptx.cuh"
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
__global__ void pool_forward_kernel(Unit<T> unit, PixelGrid grid, const T* input, int rows) {
  const int i = cuda::thread_index() * 4;
  cuda::await_previous_kernel();
  if (i >= rows * unit.out.size()) return;
  const int channel = i % unit.out.pitch;
  const auto [sample, y, x] = grid.locate(i / unit.out.pitch);
  const Quad best = window_maximum(unit.layer, input, sample, y, x, channel).value;
  store(unit.output + i, activate_pack(unit.activation, best, channel, unit.out.channels).template as<T>());
}

// A thread owns four channels of one input pixel.
template <class T>
__global__ void pool_backward_kernel(Unit<T> unit, PixelGrid grid, PassBack<T> previous, int rows) {
  const PackedLayer& layer = unit.layer;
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
    const Quad dy = load<4>(unit.gradient + (out_pixel * layer.out.pitch + channel)).template as<float>();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (best.place[j] == y % layer.kernel * layer.kernel + x % layer.kernel) dx[0][j] = dy[j];
    }
  }
  previous.store(pixel, channel, previous.fetch(pixel, channel), dx);
}

// A block of one warp owns one row.
template <class T>
__global__ void softmax_forward_kernel(Unit<T> unit, const T* input) {
  const T* x = input + blockIdx.x * unit.out.pitch;
  const int size = unit.out.channels;
  cuda::await_previous_kernel();
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) largest = fmaxf(largest, static_cast<float>(x[i]));
  largest = cuda::warp_largest<float>({largest, 0}).value;
  float sum = 0;
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) sum += expf(static_cast<float>(x[i]) - largest);
  sum = cuda::warp_sum(sum);
  for (int i = threadIdx.x; i < size; i += cuda::kWarp) {
    unit.output[blockIdx.x * unit.out.pitch + i] =
        static_cast<T>(expf(static_cast<float>(x[i]) - largest) / sum);
  }
}

// Likewise. Padding channels have y = 0, so they add nothing and get nothing.
template <class T>
__global__ void softmax_backward_kernel(Unit<T> unit, PassBack<T> previous) {
  const int row = blockIdx.x;
  const int pitch = unit.out.pitch;
  const auto quad = [&](const T* matrix, int i) {
    return load<4>(matrix + (row * pitch + i)).template as<float>();
  };
  cuda::await_previous_kernel();
  float mean = 0;
  for (int i = threadIdx.x * 4; i < pitch; i += cuda::kWarp * 4) {
    for (int j = 0; j < 4; ++j) mean += quad(unit.output, i)[j] * quad(unit.gradient, i)[j];
  }
  mean = cuda::warp_sum(mean);
  for (int i = threadIdx.x * 4; i < pitch; i += cuda::kWarp * 4) {
    Quad dx[1];
    for (int j = 0; j < 4; ++j) dx[0][j] = quad(unit.output, i)[j] * (quad(unit.gradient, i)[j] - mean);
    previous.store(row, i, previous.fetch(row, i), dx);
  }
}

// For the profiler.
template <class T>
Work lone_work(const char* name, const Unit<T>& unit, int rows, int passes) {
  return {name, 1.0 * passes * rows * (unit.layer.in.size() + unit.out.size()) * sizeof(T)};
}

template <class T>
void lone_forward(const Unit<T>& unit, const T* input, int rows, const Lane& lane) {
  if (unit.layer.kind == LayerKind::kSoftmax) {
    return cuda::launch(lone_work("softmax_forward", unit, rows, 1), softmax_forward_kernel<T>,
                        lane.launch(rows, cuda::kWarp), unit, input);
  }
  cuda::launch(lone_work("pool_forward", unit, rows, 1), pool_forward_kernel<T>,
               lane.launch(ceil_div(rows * unit.out.size() / 4, cuda::kBlock), cuda::kBlock), unit,
               PixelGrid(unit.out.height, unit.out.width), input, rows);
}

template <class T>
void lone_backward(const Unit<T>& unit, const Unit<T>& previous, int rows, const Lane& lane) {
  const Extent& in = unit.layer.in;
  const PassBack<T> pass_back(previous, in.pitch);
  if (unit.layer.kind == LayerKind::kSoftmax) {
    return cuda::launch(lone_work("softmax_backward", unit, rows, 2), softmax_backward_kernel<T>,
                        lane.launch(rows, cuda::kWarp), unit, pass_back);
  }
  cuda::launch(lone_work("pool_backward", unit, rows, 2), pool_backward_kernel<T>,
               lane.launch(ceil_div(rows * in.size() / 4, cuda::kBlock), cuda::kBlock), unit,
               PixelGrid(in.height, in.width), pass_back, rows);
}

}  // namespace nnladder::v4
