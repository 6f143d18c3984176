// The gather for a model that starts with `whitenK`. That layer never changes and passes nothing back, so
// its input need not exist: one kernel reads the stored samples, augments, whitens and activates them. Its
// sums are short, and it works in FP32 throughout, since whitening would blow up a pixel's rounding.
#pragma once

#include "common/cuda/gather.cuh"
#include "common/cuda/ptx/shared_memory.cuh"
#include "v4_fused_streams/gemm/divisor.cuh"
#include "v4_fused_streams/gemm/fused_layer.cuh"
#include "v4_fused_streams/tiles/activation.cuh"

namespace nnladder::v4 {

template <class T>
struct Whitening {
  static constexpr int kThreads = 128;
  static constexpr int kSide = 32;  // of the input that a block stages
  static constexpr int kRun = 8;    // a thread owns so many pixels of a column, in eight channels

  Shape picture;
  int kernel;
  Extent out;
  const float* weights;  // [out.pitch][depth], with a patch's values channels-last; the biases follow
  int depth;
  Activation activation;
  Gate gate;
  Divisor chunks;  // of a pixel's channels
  T* outputs;
  float* targets;

  NNL_HOST_DEVICE int values() const { return picture.channels * kernel * kernel; }  // of a patch
  NNL_HOST_DEVICE int tile_side() const { return kSide - kernel + 1; }
  NNL_HOST_DEVICE int tiles_across() const { return ceil_div(out.width, tile_side()); }
  NNL_HOST_DEVICE int tiles() const { return tiles_across() * ceil_div(out.height, tile_side()); }
  // The last run of a column reads up to kRun lines beyond the staged ones, and drops what it gets from them.
  NNL_HOST_DEVICE int staged_floats() const { return (picture.channels * kSide + kRun) * kSide; }
  std::size_t shared_bytes() const { return sizeof(float) * (staged_floats() + values() * out.pitch); }
};

// A block owns one tile of one picture.
template <class T>
class WhiteningBlock {
  static constexpr int kSide = Whitening<T>::kSide;
  static constexpr int kRun = Whitening<T>::kRun;
  using Channels = Pack<float, 8>;

 public:
  __device__ explicit WhiteningBlock(const Whitening<T>& task)
      : task_(task),
        row_(static_cast<int>(blockIdx.x) / task.tiles()),
        top_(static_cast<int>(blockIdx.x) % task.tiles() / task.tiles_across() * task.tile_side()),
        left_(static_cast<int>(blockIdx.x) % task.tiles_across() * task.tile_side()) {}

  __device__ void stage(const Samples& samples, const Batch& batch) const {
    const int sample = batch.sample(row_);
    PictureView view = batch.view(row_);
    view.height = task_.picture.height;
    view.width = task_.picture.width;
    const int x = min(left_ + cuda::lane_index(), task_.picture.width - 1);
    cuda::with_known_storage(samples, [&](const Samples& known, auto) {
      constexpr int kWarps = Whitening<T>::kThreads / cuda::kWarp;
      for (int channel = 0; channel < task_.picture.channels; ++channel) {
        float values[kSide / kWarps];
        unrolled<kSide / kWarps>([&](int i) {
          const int y =
              min(top_ + i * kWarps + static_cast<int>(threadIdx.x) / cuda::kWarp, task_.picture.height - 1);
          values[i] = PictureView::feature_from<float>(known, sample, view.source_at(channel, y, x));
        });
        unrolled<kSide / kWarps>(
            [&](int i) { staged()[(channel * kSide + i * kWarps) * kSide + threadIdx.x] = values[i]; });
      }
    });
    for (int i = threadIdx.x; i < task_.values() * task_.out.pitch; i += blockDim.x)
      filters()[i] = task_.weights[i % task_.out.pitch * task_.depth + i / task_.out.pitch];
    for (int i = threadIdx.x; i < samples.outputs && top_ + left_ == 0; i += blockDim.x)
      task_.targets[static_cast<std::size_t>(row_) * samples.outputs + i] = samples.target(sample, i);
  }

  // Neighbouring threads take neighbouring channels and then pixels, so a warp's stores are one run.
  __device__ void convolve() const {
    const int height = min(task_.tile_side(), task_.out.height - top_);
    const int width = min(task_.tile_side(), task_.out.width - left_);
    for (int i = threadIdx.x; i < ceil_div(height, kRun) * width * task_.chunks.value(); i += blockDim.x) {
      const auto [place, chunk] = task_.chunks.divide(i);
      const int y = place / width * kRun;
      const int x = place % width;
      Channels sums[kRun];
      add_up(y, x, 8 * chunk, sums);
      activate(8 * chunk, sums);
      T* to = task_.outputs + static_cast<std::size_t>(row_) * task_.out.size() +
              (((top_ + y) * task_.out.width + left_ + x) * task_.out.pitch + 8 * chunk);
      unrolled<kRun>([&](int down) {
        if (y + down < height)
          store(to + down * task_.out.width * task_.out.pitch, sums[down].template as<T>());
      });
    }
  }

 private:
  __device__ static float* staged() { return cuda::dynamic_shared<float>(); }  // [channel][y][x]
  __device__ float* filters() const {
    return staged() + task_.staged_floats();
  }  // [value of a patch][output]

  __device__ void add_up(int y, int x, int first_output, Channels (&sums)[kRun]) const {
    const Channels biases = load<8>(task_.weights + task_.out.pitch * task_.depth + first_output);
    unrolled<kRun>([&](int down) { sums[down] = biases; });
    const float* filter = filters() + first_output;
#pragma unroll 1
    for (int ky = 0; ky < task_.kernel; ++ky) {
#pragma unroll 1
      for (int kx = 0; kx < task_.kernel; ++kx) {
#pragma unroll 1
        for (int channel = 0; channel < task_.picture.channels; ++channel, filter += task_.out.pitch) {
          const Channels weights = load<8>(filter);
          const float* inputs = staged() + (channel * kSide + y + ky) * kSide + x + kx;
          unrolled<kRun>([&](int down) {
            unrolled<8>([&](int j) { sums[down][j] += inputs[down * kSide] * weights[j]; });
          });
        }
      }
    }
  }

  __device__ void activate(int first_output, Channels (&sums)[kRun]) const {
    if (task_.gate != Gate::kNone) {
      return Curve{task_.gate, 0}.with_known_gate([&](const Curve& curve) {
        unrolled<kRun * 8>([&](int i) { sums[i / 8][i % 8] = curve.value(sums[i / 8][i % 8]); });
      });
    }
    if (task_.activation == Activation::kRelu)
      unrolled<kRun>(
          [&](int down) { sums[down] = activate_pack(Activation::kRelu, sums[down], first_output, 0); });
  }

  const Whitening<T>& task_;
  int row_;  // of the batch
  int top_;
  int left_;
};

template <class T>
__global__ void __launch_bounds__(Whitening<T>::kThreads, 4)
    whiten_kernel(const __grid_constant__ Whitening<T> task, const __grid_constant__ Samples samples,
                  const __grid_constant__ Batch batch) {
  const WhiteningBlock<T> block(task);
  block.stage(samples, batch);
  __syncthreads();  // the picture and the filters are staged
  block.convolve();
}

}  // namespace nnladder::v4
