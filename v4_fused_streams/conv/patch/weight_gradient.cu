// A convolution's weight gradient on Hopper, from the same tiles and patches as in convolve.cu. Here the
// pixels are wgmma's k, two lines at a time.
//
// A block owns 64 output channels by 64 input channels, and each of three warpgroups a run of three taps in
// one row of the filter: all nine for a 3x3 filter. wgmma finds each 64 columns of its operand at any
// distance from the last. With a distance of one pixel, one instruction takes the whole run from the patch.
// With few input channels, the patch has only 32, and the instruction is half as long.
//
// Blocks with the same weights share out the tiles (split-K), and finish_update adds their sums in a fixed
// order.
#include "v4_fused_streams/conv/patch/pictures.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"

namespace nnladder::v4::patch {
namespace {

constexpr int kRunTaps = 3;
constexpr int kRuns = 3;  // a block
constexpr int kMultiplyingWarps = kRuns * cuda::kWarpgroup / cuda::kWarp;
constexpr int kFetchWarp = kMultiplyingWarps;
constexpr int kBiasWarp = kFetchWarp + 1;
constexpr int kThreads = (kBiasWarp + 1) * cuda::kWarp;

// A tile of the output's gradient, and then the input's patch.
struct Operands {
  std::uint8_t bytes[75 * 1024];
};
constexpr int kStages = 3;
using Pipeline = TmaPipeline<Operands, kStages>;

struct WeightGradient {
  Pictures gradient{};
  Pictures input{};
  Tiling tiling;
  int inputs;  // channels, padded
  int outputs;
  bool has_biases;
  float* partials;  // [split][weights and biases]

  NNL_HOST_DEVICE int runs_per_row() const { return ceil_div(tiling.pixels.kernel, kRunTaps); }
  NNL_HOST_DEVICE int input_groups() const { return ceil_div(inputs, kChannels); }
  NNL_HOST_DEVICE int output_groups() const { return ceil_div(outputs, kChannels); }
  NNL_HOST_DEVICE int depth() const { return tiling.pixels.kernel * tiling.pixels.kernel * inputs; }
};

// blockIdx.x counts the pairs of channel groups, y the runs, and z the splits.
template <class T, int kInputs>
struct GradientBlock {
  using Accumulators = float[kRunTaps * kInputs / 2];

  Pipeline& pipeline;
  const WeightGradient& all;

  __device__ int first_input() const { return blockIdx.x % all.input_groups() * kChannels; }
  __device__ int first_output() const { return blockIdx.x / all.input_groups() * kChannels; }
  __device__ bool has_biases() const { return all.has_biases && first_input() == 0 && blockIdx.y == 0; }
  __device__ int own_tiles() const { return ceil_div<int>(all.tiling.tiles() - blockIdx.z, gridDim.z); }
  __device__ int tile_bytes() const { return all.tiling.lines() * kLineBytes; }
  __device__ float* own_partials() const {
    return all.partials + blockIdx.z * all.outputs * (all.depth() + 1);
  }

  __device__ void fetch() const {
    for (int own = 0; own < own_tiles(); ++own) {
      const Corner corner = all.tiling.corner(own * gridDim.z + blockIdx.z);
      pipeline.fill(own, tile_bytes() + all.tiling.patch_bytes(), [&](Operands& to, cuda::Barrier& barrier) {
        all.gradient.fetch(to.bytes, corner, first_output(), barrier);
        all.input.fetch(to.bytes + tile_bytes(), corner, first_input(), barrier);
      });
    }
  }

  // A run may reach beyond the filter. What is multiplied there is dropped.
  __device__ void work(int warpgroup) const {
    const int run = blockIdx.y * kRuns + warpgroup;
    const int ky = run / all.runs_per_row();
    const int first_kx = run % all.runs_per_row() * kRunTaps;
    const int kernel = all.tiling.pixels.kernel;
    Accumulators accumulators = {};
    multiply(tile_bytes() + all.tiling.tap_bytes(min(ky, kernel - 1), first_kx), accumulators);
    if (ky < kernel) store_weights(accumulators, ky * kernel + first_kx, kernel - first_kx);
  }

  // A stage is handed back once the next tile's first wgmma is under way.
  __device__ void multiply(int view_offset, Accumulators& accumulators) const {
    const int line_bytes = all.tiling.patch_line_bytes();
    const int tiles = own_tiles();
    cuda::hold_until_here(accumulators);
    int own = 0;
    do {
      const std::uint8_t* tile = pipeline.await(own).bytes;
      int line = 0;
      do {
        cuda::wgmma_fence();
        cuda::wgmma<T, true, true>(accumulators, cuda::wgmma_descriptor(tile + line * kLineBytes, 16),
                                   cuda::wgmma_descriptor<2 * kInputs>(tile + view_offset + line * line_bytes,
                                                                       2 * kInputs, line_bytes));
        cuda::wgmma_commit();
        cuda::wgmma_wait<1>();
        if (line == 0 && own > 0) pipeline.release(own - 1);
      } while ((line += 2) < all.tiling.lines());
    } while (++own < tiles);
    cuda::wgmma_wait<0>();
    cuda::hold_until_here(accumulators);
  }

  __device__ void store_weights(const Accumulators& accumulators, int first_tap, int taps) const {
    const int first = first_output() + warpgroup_thread() / cuda::kWarp * 16;
    const auto sums = as_sums(accumulators);
    unrolled<kRunTaps>([&](int tap) {
      for_each(part<16, kInputs>(sums, 0, tap), {first, first_input()}, [&](Place at, const Pair& sum) {
        if (at.row < all.outputs && tap < taps && at.column < all.inputs)
          store(own_partials() + (at.row * all.depth() + (first_tap + tap) * all.inputs + at.column), sum);
      });
    });
  }

  // The bias gradient is the sum of the tiles' pixels. A lane owns eight channels of two pixels in each line.
  __device__ void add_biases() const {
    constexpr int kChunks = kChannels / 8;
    const int chunk = cuda::lane_index() % kChunks;
    Pack<float, 8> sums{};
    for (int own = 0; own < own_tiles(); ++own) {
      const T* tile = reinterpret_cast<const T*>(pipeline.await(own).bytes);
#pragma unroll 4
      for (int pixel = cuda::lane_index() / kChunks; pixel < all.tiling.lines() * kLinePixels; pixel += 4)
        sums += load<8>(tile + pixel * kChannels + (chunk ^ pixel % 8) * 8).template as<float>();
      __syncwarp();  // every lane has read the stage
      pipeline.release(own);
    }
#pragma unroll
    for (float& sum : sums.values) sum = cuda::warp_sum<kChunks>(sum);
    const int output = first_output() + chunk * 8;
    if (cuda::lane_index() < kChunks && output < all.outputs)
      store(own_partials() + (all.outputs * all.depth() + output), sums);
  }
};

template <class T, int kInputs>
__global__ void __launch_bounds__(kThreads, 1)
    weight_gradient_kernel([[maybe_unused]] const __grid_constant__ WeightGradient gradient) {
#if NNL_HAS_WGMMA
  const GradientBlock<T, kInputs> block{*cuda::dynamic_shared<Pipeline>(), gradient};
  if (threadIdx.x == 0) block.pipeline.init(kMultiplyingWarps + (block.has_biases() ? 1 : 0));
  __syncthreads();  // the barriers exist
  cuda::await_previous_kernel();

  if (const int warpgroup = cuda::warpgroup_index(); warpgroup < kRuns) {
    block.work(warpgroup);
  } else if (threadIdx.x == kFetchWarp * cuda::kWarp) {
    block.fetch();
  } else if (threadIdx.x / cuda::kWarp == kBiasWarp && block.has_biases()) {
    block.add_biases();
  }
#endif
}

}  // namespace

template <class T>
bool try_weight_gradient(const Work& work, const ConvGradient<T>& gemm, const Update<T>& epilogue,
                         const StreamContext& context) {
  const Im2col<T>& input = gemm.b;
  Pixels pixels = pixels_of(input);
  const Extent out{pixels.height, pixels.width, gemm.m(), gemm.m()};
  if (input.feeds_pool) pixels = {pixels.samples, pixels.height / 2 * 2, pixels.width / 2 * 2, pixels.kernel};
  // The last run of a patch may reach two pixels beyond it. compute-sanitizer takes a run's overlapping taps
  // for 6 KB in a row, which is up to 4 KB beyond: half of that is left in the stage, and half behind the
  // last.
  constexpr int kSlack = 2048;
  constexpr int kRoom = sizeof(Operands) - kSlack;
  constexpr int kSharedBytes = kStages * sizeof(Operands) + kSlack;
  static_assert(kSharedBytes >= sizeof(Pipeline));
  const std::optional<Tiling> tiling =
      best_tiling(pixels, {.lines = {12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32},
                           .patch_bytes = kRoom,
                           .bytes_with_tile = kRoom,
                           .patch_channels = patch_channels_for(input.image.pitch)});
  if (!tiling || input.stride != 1) return false;

  WeightGradient gradient{.tiling = *tiling,
                          .inputs = input.image.pitch,
                          .outputs = gemm.m(),
                          .has_biases = epilogue.has_biases(),
                          .partials = context.partials};
  dim3 grid(gradient.input_groups() * gradient.output_groups(),
            ceil_div(pixels.kernel * gradient.runs_per_row(), kRuns));
  const int sm_count = context.gpu->device.sm_count;
  const auto owners = static_cast<int>(grid.x * grid.y);
  const int splits = std::min({std::max(1, sm_count / owners), tiling->tiles(),
                               static_cast<int>(context.partials_size / epilogue.count)});
  if (splits == 0) return false;
  const double tiles_per_sm = 1.0 * ceil_div(owners, sm_count) * ceil_div(tiling->tiles(), splits);
  if (!pays(gemm, tiles_per_sm * tiling->lines() * kRuns * kRunTaps, tiling->patch_channels, context))
    return false;

  gradient.gradient = Pictures::tiles(gemm.a.data, out, *tiling);
  gradient.input = Pictures::patches(input.data, input.image, *tiling, input.origin);
  grid.z = splits;
  if (context.handover != nullptr) {
    constexpr double kMultiplyAddsPerCycle = 1800;  // of an SM's 2,048
    const double multiplied = 1.0 * owners * tiling->tiles() * tiling->lines() * kLinePixels * kRuns *
                              kRunTaps * kChannels * tiling->patch_channels;
    grid.z = context.handover->beside.share_out(multiplied / kMultiplyAddsPerCycle, work.bytes, owners,
                                                splits, sm_count);
  }
  cuda::launch(work,
               tiling->patch_channels == kFewChannels ? weight_gradient_kernel<T, kFewChannels>
                                                      : weight_gradient_kernel<T, kChannels>,
               context.launch(grid, kThreads, kSharedBytes), gradient);
  finish_update(context.partials, static_cast<int>(grid.z), epilogue, context);
  return true;
}

NNL_INSTANTIATE_WEIGHT_GRADIENT(Bf16);
NNL_INSTANTIATE_WEIGHT_GRADIENT(Fp16);

}  // namespace nnladder::v4::patch
