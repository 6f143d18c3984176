// A convolution's weight gradient on mma.sync. A block sums over its share of the pixels (split-K), for 64
// output channels, 32 input channels and up to nine taps. The taps are shifted views of one band, and all use
// the same fragments of the output's gradient.
#pragma once

#include "v4_fused_streams/conv/band/band.cuh"
#include "v4_fused_streams/gemm/tensor_gemm.cuh"

namespace nnladder::v4::band {

constexpr int kMostTaps = 9;

// One tap's. A K-tile is 128 pixels.
template <class Cores>
using GradientTile = TensorTile<Cores, 64, kChannels, 256, 2, 2, 2, 1>;

template <class Cores, class T = Cores::Value>
class GradientBlock {
  using Shape = GradientTile<Cores>;
  using Gradients = SharedKTile<Shape, Matrix<T>, false, Shape::kM>;
  using Accumulators = AccumulatorTile<Shape::kM, Shape::kN, 1, Shape::kThreads, Update<T>>;
  using Biases = BiasGradient<typename Gradients::Reader, Shape::kThreads>;
  using Copy = Cores::Copy;

 public:
  // A stage is a K-tile of the output's gradient, and then its band.
  static constexpr int kGradientBytes = Gradients::kValues * sizeof(T);
  static_assert(kGradientBytes >= (Accumulators::kFloats + Biases::kFloats) * sizeof(float));

  struct Task {
    Matrix<T> gradients;
    Band<T> band;
    Divisor tap_groups;
    int split_depth;
    int stages;  // 1 or 2
  };

  __device__ explicit GradientBlock(const Task& task)
      : task_(task),
        first_output_(blockIdx.x * Shape::kM),
        first_channel_(task.tap_groups.divide(blockIdx.y).quotient * kChannels),
        first_tap_(task.tap_groups.divide(blockIdx.y).remainder * kMostTaps),
        taps_(min(kMostTaps, task.band.taps() - first_tap_)),
        reader_(task.gradients, first_output_) {}

  __device__ __forceinline__ void run(const Update<T>& update) {
    const int first = blockIdx.z * task_.split_depth;
    const int end = min(first + task_.split_depth, task_.gradients.rows);
    const int ahead = task_.stages - 1;
    cuda::await_previous_kernel();
#pragma unroll 1
    for (int k = first - ahead * Shape::kDepth, stage = 0; k < end; k += Shape::kDepth, stage ^= ahead) {
      if (ahead > 0) Copy::template wait<0>();
      __syncthreads();  // the stage that is filled next is free, and the other has arrived
      if (const int next = k + ahead * Shape::kDepth; next < end) start(next, stage ^ ahead);
      if (ahead == 0) {
        Copy::template wait<0>();
        __syncthreads();  // the only stage has arrived
      }
      if (k >= first) multiply(k, stage);
    }
    finish(update);
  }

 private:
  __device__ int offset_of(int stage) const { return stage * (kGradientBytes + task_.band.bytes()); }
  __device__ T* gradients(int stage) const {
    return reinterpret_cast<T*>(cuda::dynamic_shared<std::uint8_t>() + offset_of(stage));
  }
  __device__ static bool has_biases() { return Biases::wanted(blockIdx.y); }

  __device__ void start(int k, int stage) {
    typename Gradients::Copies copies;
    copies.start(reader_, k, gradients(stage));
    copies.land(gradients(stage));
    task_.band.template start_loading<Copy, Shape::kThreads>(
        cuda::dynamic_shared<std::uint8_t>() + offset_of(stage) + kGradientBytes, k, Shape::kDepth,
        first_channel_);
    Copy::commit();
  }

  __device__ void multiply(int first_k, int stage) {
    using Warp = WarpSums<Shape>;
    using Pixels = SharedTile<kDownFirst, kTransposed>;
    if (has_biases()) Gradients::add_own_chunks(gradients(stage), biases_);
    if (first_output_ + Warp::first_row() >= task_.gradients.columns ||
        first_channel_ + Warp::first_column() >= task_.band.channels())
      return;
    const Chunk own = Pixels::own();
    const int first_line = task_.band.line_of(first_k);
    const Pixels first = Pixels{base_} + offset_of(stage) + kGradientBytes +
                         Warp::first_column() * sizeof(T) + own.across * kChunkBytes;
#pragma unroll 2
    for (int k = 0; k < Shape::kDepth; k += 16) {
      const Pixels pixels = first + task_.band.offset_of(first_k + k + own.row(), first_line);
      Tile<> dz[Shape::kFragmentsM];
      unrolled<Shape::kFragmentsM>([&](int i) {
        dz[i] = Gradients::template load_fragment<false>(gradients(stage), Warp::first_row() + 16 * i, k);
      });
      unrolled<kMostTaps>([&](int tap) {  // those beyond the last repeat it, and are dropped
        const Tile<> x = (pixels + task_.band.to_tap(first_tap_ + min(tap, taps_ - 1))).load();
        unrolled<Shape::kFragmentsM>([&](int i) { add_product<Cores>(sums_[tap].values[i], dz[i], x); });
      });
    }
  }

  __device__ __forceinline__ void finish(const Update<T>& update) {
    float* shared = cuda::dynamic_shared<float>();
    const int outputs = task_.gradients.columns;
#pragma unroll 1
    for (int tap = 0; tap < taps_; ++tap) {
      __syncthreads();  // nobody still reads the stages, or the last tap
#pragma unroll          // only a constant can name a register
      for (int known = 0; known < kMostTaps; ++known) {
        if (known == tap) sums_[known].template publish<Accumulators>(shared);
      }
      if (tap == 0 && has_biases()) biases_.publish(shared + Accumulators::kFloats);
      __syncthreads();  // all accumulators are written
      const int column = (first_tap_ + tap) * task_.band.channels();
      Accumulators(update, first_output_, column + first_channel_, outputs, column + task_.band.channels())
          .finish(shared);
    }
    if (has_biases()) Biases::finish(shared + Accumulators::kFloats, update, first_output_, outputs);
  }

  const Task& task_;
  int first_output_;
  int first_channel_;
  int first_tap_;
  int taps_;
  Gradients::Reader reader_;
  SharedAddress base_ = cuda::dynamic_shared_address();
  WarpSums<Shape> sums_[kMostTaps];
  Biases biases_;
};

template <class Cores, class T = Cores::Value>
__global__ void __launch_bounds__(GradientTile<Cores>::kThreads, kBlocksPerSm)
    weight_gradient_kernel([[maybe_unused]] const __grid_constant__ typename GradientBlock<Cores>::Task task,
                           [[maybe_unused]] const __grid_constant__ Update<T> update) {
  if constexpr (Cores::kCompiled) GradientBlock<Cores>(task).run(update);
}

// Launches the kernel and returns true, if the convolution has a band, and gains by it.
template <class Cores, class T>
bool try_weight_gradient(const Work& work, const ConvGradient<T>& gemm, const Update<T>& update,
                         const StreamContext& context) {
  using Shape = GradientTile<Cores>;
  using Block = GradientBlock<Cores>;
  const cuda::Device& device = context.gpu->device;
  const auto band =
      Band<T>::under(gemm.b, gemm.b.origin, Shape::kDepth, device.shared_bytes - Block::kGradientBytes);
  if (!band) return false;
  // Measured on an H100. A block finishes up to nine tiles, one after the other, which takes a long sum to
  // repay.
  const int fewest_pixels_per_sm = band->fills_its_channels() ? 320 : 1024;
  if (gemm.k() < fewest_pixels_per_sm * device.sm_count) return false;
  const int tap_groups = ceil_div(band->taps(), kMostTaps);
  dim3 grid(ceil_div(gemm.m(), Shape::kM), ceil_div(band->channels(), kChannels) * tap_groups);
  if (grid.y > static_cast<unsigned>(device.most_grid_y)) return false;

  const int splits = std::max(
      1, std::min({kBlocksPerSm * device.sm_count / static_cast<int>(grid.x * grid.y),
                   gemm.k() / kShortestPatchSplit, static_cast<int>(context.partials_size / update.count)}));
  const int split_depth = round_up(ceil_div(gemm.k(), splits), Shape::kDepth);
  grid.z = ceil_div(gemm.k(), split_depth);
  // A second stage must not cost an SM its second block.
  const int stage_bytes = Block::kGradientBytes + band->bytes();
  const int stages =
      !Cores::Copy::kInRegisters && 2 * kBlocksPerSm * stage_bytes < device.shared_bytes ? 2 : 1;

  Update<T> ending = update;
  if (grid.z > 1) ending.partials = context.partials;
  cuda::launch(work, weight_gradient_kernel<Cores>,
               context.launch(grid, Shape::kThreads, stages * stage_bytes),
               typename Block::Task{gemm.a, *band, Divisor(tap_groups), split_depth, stages}, ending);
  if (grid.z > 1) finish_update(context.partials, static_cast<int>(grid.z), update, context);
  return true;
}

}  // namespace nnladder::v4::band
