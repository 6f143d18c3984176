// A pool that no convolution has absorbed, with the activation after it. An activation with no GEMM before it
// runs here too, as a 1x1 pool.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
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

template <class T>
void pool_forward(const FusedLayer<T>& fused, const T* input, int rows, const StreamContext& context) {
  cuda::launch(fused.passes("pool_forward", rows, 1), pool_forward_kernel<T>,
               context.launch(ceil_div(rows * fused.out.size() / 4, cuda::kBlock), cuda::kBlock), fused,
               PixelGrid(fused.out.height, fused.out.width), input, rows);
}

template <class T>
void pool_backward(const FusedLayer<T>& fused, const FusedLayer<T>& previous, int rows,
                   const StreamContext& context) {
  const Extent& in = fused.layer.in;
  cuda::launch(fused.passes("pool_backward", rows, 2), pool_backward_kernel<T>,
               context.launch(ceil_div(rows * in.size() / 4, cuda::kBlock), cuda::kBlock), fused,
               PixelGrid(in.height, in.width), PassBack<T>(previous, in.pitch), rows);
}

}  // namespace nnladder::v4
