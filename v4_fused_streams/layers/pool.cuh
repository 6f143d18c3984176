// A pool that no convolution has absorbed, with the activation after it. An activation with no GEMM before it
// runs here too, as a 1x1 pool.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4 {

// Four channels of one output pixel, which a thread owns in both directions.
class Window {
 public:
  struct Pooled {
    Quad value;
    Pack<int, 4> argmax;  // a pixel of the batch
  };

  int index = cuda::thread_index() * 4;  // among the batch's outputs
  int channel;

  __device__ Window(const PackedLayer& layer, const PixelGrid& grid)
      : channel(index % layer.out.pitch), layer_(layer) {
    const auto [sample, y, x] = grid.locate(index / layer.out.pitch);
    corner_ = (sample * layer.in.height + y * layer.kernel) * layer.in.width + x * layer.kernel;
  }

  __device__ bool averages() const { return layer_.kind == LayerKind::kAveragePool; }
  __device__ float share() const { return 1.0F / (layer_.window_height() * layer_.window_width()); }

  template <class Visit>
  __device__ void for_each_pixel(const Visit& visit) const {
    for (int y = 0; y < layer_.window_height(); ++y) {
#pragma unroll 4
      for (int x = 0; x < layer_.window_width(); ++x) visit(corner_ + y * layer_.in.width + x);
    }
  }

  template <class T>
  __device__ Pooled pooled(const T* input) const {
    Pooled best{};
    Quad sum{};
    for_each_pixel([&](int pixel) {
      const Quad values = load<4>(input + (pixel * layer_.in.pitch + channel)).template as<float>();
      sum += values;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (pixel != corner_ && !beats(values[j], best.value[j])) continue;
        best.value[j] = values[j];
        best.argmax[j] = pixel;
      }
    });
#pragma unroll
    for (int j = 0; j < 4; ++j) best.value[j] = averages() ? sum[j] * share() : best.value[j];
    return best;
  }

 private:
  const PackedLayer& layer_;
  int corner_ = 0;
};

template <class T>
__global__ void pool_forward_kernel(const __grid_constant__ FusedLayer<T> fused, PixelGrid grid,
                                    const T* input, int rows) {
  const Window window(fused.layer, grid);
  cuda::await_previous_kernel();
  if (window.index >= rows * fused.out.size()) return;
  const Quad value = window.pooled(input).value;
  store(fused.output + window.index,
        activate_pack(fused.activation, value, window.channel, fused.out.channels).template as<T>());
}

// Pixels that no window covers are never written, and stay zero.
template <class T>
__global__ void pool_backward_kernel(const __grid_constant__ FusedLayer<T> fused, PixelGrid grid,
                                     PassBack<T> previous, int rows) {
  const Window window(fused.layer, grid);
  cuda::await_previous_kernel();
  if (window.index >= rows * fused.out.size()) return;
  const Quad dy = load<4>(fused.gradient + window.index).template as<float>();
  const Pack<int, 4> argmax = window.averages() ? Pack<int, 4>{} : window.pooled(previous.output).argmax;
  window.for_each_pixel([&](int pixel) {
    Quad dx[1];
#pragma unroll
    for (int j = 0; j < 4; ++j)
      dx[0][j] = window.averages() ? dy[j] * window.share() : (argmax[j] == pixel ? dy[j] : 0.0F);
    previous.store(pixel, window.channel, previous.fetch(pixel, window.channel), dx);
  });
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
  cuda::launch(fused.passes("pool_backward", rows, 2), pool_backward_kernel<T>,
               context.launch(ceil_div(rows * fused.out.size() / 4, cuda::kBlock), cuda::kBlock), fused,
               PixelGrid(fused.out.height, fused.out.width), PassBack<T>(previous, fused.out.pitch), rows);
}

}  // namespace nnladder::v4
