// A convolution and its input gradient on Hopper.
// Bottleneck: an implicit GEMM fetches each input pixel once for every tap of the filter, nine times for 3x3.
// Remedy:     TMA brings a tile's patch of the input once, and each tap is a wgmma on a shifted view of it.
// Benchmark:  epoch/cnn-wide:512/v4.graph, with and without NNLADDER_NO_HOPPER=1
//
// A wgmma takes 64 output channels as its m, and a tile's 224 or 256 pixels as its n. The other way round, a
// layer of 64 channels would ask more of shared memory than it can deliver. wgmma finds its operand in groups
// of eight rows at any distance from each other, so a line of the tile is a group, and the halo is skipped.
//
// The input gradient is the same sum over the output's gradient, with the filter turned by 180 degrees and
// its two kinds of channels exchanged.
//
// A block stays for many tasks, each a tile by 64 channels. Two warpgroups take them in turn, so that one's
// epilogue runs while the other multiplies. In a third, one thread fetches patches and another filters.
#include "v4_fused_streams/conv/patch/finish.cuh"
#include "v4_fused_streams/conv/patch/finish_rounded.cuh"

namespace nnladder::v4::patch {
namespace {

constexpr int kThreads = 3 * cuda::kWarpgroup;
constexpr int kPatchThread = 2 * cuda::kWarpgroup;
constexpr int kFilterThread = kPatchThread + cuda::kWarp;

struct Patch {
  std::uint8_t bytes[62 * 1024];
};
struct FilterTap {
  std::uint8_t bytes[kChannels * kPixelBytes];  // [output channel][input channel] of the layer
};

struct SharedMemory {
  TmaPipeline<Patch, 2> patches;
  TmaPipeline<FilterTap, 8> filters;
  Staging staging[2];
  cuda::Barrier turns[2];  // for each warpgroup: the other has issued its last wgmma
};

static_assert(sizeof(Staging) >= kRoundedLines * kLineBytes);

struct Convolution {
  Pictures source{};
  CUtensorMap filters{};  // [output channel][tap][input channel] of the layer
  Tiling tiling;
  int source_pitch;
  int target_pitch;

  NNL_HOST_DEVICE int taps() const { return tiling.pixels.kernel * tiling.pixels.kernel; }
  NNL_HOST_DEVICE int source_groups() const { return ceil_div(source_pitch, kChannels); }
  NNL_HOST_DEVICE int target_groups() const { return ceil_div(target_pitch, kChannels); }
  NNL_HOST_DEVICE int tasks() const { return tiling.tiles() * target_groups(); }
};

template <Pass kPass, class T, int kLines, class Epilogue>
struct ConvolutionBlock {
  static constexpr bool kForward = kPass == Pass::kForward;

  SharedMemory& shared;
  const Convolution& all;

  // A block's own tasks are numbered from 0. Those of one tile run at the same time, and find its patch in
  // L2.
  __device__ static int task(int own) { return static_cast<int>(own * gridDim.x + blockIdx.x); }
  __device__ Corner corner(int own) const { return all.tiling.corner(task(own) / all.target_groups()); }
  __device__ int first_channel(int own) const { return task(own) % all.target_groups() * kChannels; }

  __device__ void fetch_patches() const {
    for (int own = 0, load = 0; task(own) < all.tasks(); ++own) {
      for (int channel = 0; channel < all.source_pitch; channel += kChannels) {
        shared.patches.fill(load++, all.tiling.patch_bytes(), [&](Patch& patch, cuda::Barrier& barrier) {
          all.source.fetch(&patch, corner(own), channel, barrier);
        });
      }
    }
  }

  __device__ void fetch_filters() const {
    for (int own = 0, load = 0; task(own) < all.tasks(); ++own) {
      const int target = first_channel(own);
      for (int source = 0; source < all.source_pitch; source += kChannels) {
        for (int tap = 0; tap < all.taps(); ++tap) {
          shared.filters.fill(load++, sizeof(FilterTap), [&](FilterTap& filter, cuda::Barrier& barrier) {
            cuda::tma_load(&filter, all.filters,
                           {kForward ? source : target, kForward ? tap : all.taps() - 1 - tap,
                            kForward ? target : source},
                           barrier);
          });
        }
      }
    }
  }

  __device__ void work(int warpgroup, const Epilogue& epilogue) const {
    for (int own = warpgroup; task(own) < all.tasks(); own += 2) {
      const TileFinisher<Epilogue, kLines> tile(all.tiling, corner(own), first_channel(own),
                                                all.target_pitch);
      tile.prefetch(epilogue, first_channel(own));
      float accumulators[4 * kLines] = {};
      if (own > 0) shared.turns[warpgroup].await((own - 1) / 2);
      multiply(own, accumulators, shared.turns[1 - warpgroup]);
      const RoundedFinisher<T, kLines> quick(all.tiling, corner(own), first_channel(own), all.target_pitch,
                                             shared.staging[warpgroup]);
      if (!quick.finish(accumulators, epilogue, task(own) / all.target_groups()))
        tile.finish(accumulators, epilogue, shared.staging[warpgroup]);
    }
  }

  // One tap's wgmma instructions run while the next tap's are issued, so stages are handed back one tap late.
  __device__ void multiply(int own, float (&accumulators)[4 * kLines], cuda::Barrier& others_turn) const {
    const int kernel = all.tiling.pixels.kernel;
    const int first_filter = own * all.source_groups() * all.taps();
    int patch = own * all.source_groups();
    int filter = first_filter;
    int ky = 0;
    int kx = 0;
    cuda::hold_until_here(accumulators);
    do {
      const bool is_new_patch = (ky | kx) == 0;
      multiply_tap(shared.patches.await(patch).bytes + all.tiling.tap_bytes(ky, kx),
                   shared.filters.await(filter), accumulators);
      cuda::wgmma_wait<1>();
      if (filter > first_filter) shared.filters.release(filter - 1);
      if (filter > first_filter && is_new_patch) shared.patches.release(patch - 1);
      if (++kx == kernel) kx = 0, ++ky;
      if (ky == kernel) ky = 0, ++patch;
    } while (++filter < first_filter + all.source_groups() * all.taps());
    if (leads_warp()) others_turn.arrive();
    cuda::wgmma_wait<0>();
    cuda::hold_until_here(accumulators);
    shared.filters.release(filter - 1);
    shared.patches.release(patch - 1);
  }

  __device__ void multiply_tap(const std::uint8_t* view, const FilterTap& filter,
                               float (&accumulators)[4 * kLines]) const {
    cuda::wgmma_fence();
#pragma unroll
    for (int k = 0; k < kChannels; k += 16) {
      cuda::wgmma<T, !kForward, false>(
          accumulators, cuda::wgmma_descriptor(filter.bytes + k * (kForward ? sizeof(T) : kPixelBytes), 16),
          cuda::wgmma_descriptor(view + k * sizeof(T), 16, all.tiling.patch_line_bytes()));
    }
    cuda::wgmma_commit();
  }
};

template <Pass kPass, class T, int kLines, class Epilogue>
__global__ void __launch_bounds__(kThreads, 1)
    convolution_kernel([[maybe_unused]] const __grid_constant__ Convolution convolution,
                       [[maybe_unused]] const __grid_constant__ Epilogue epilogue) {
#if NNL_HAS_WGMMA
  SharedMemory& shared = *cuda::dynamic_shared<SharedMemory>();
  const ConvolutionBlock<kPass, T, kLines, Epilogue> block{shared, convolution};
  if (threadIdx.x == 0) {
    constexpr int kWarps = cuda::kWarpgroup / cuda::kWarp;
    for (cuda::Barrier& turn : shared.turns) turn.init(kWarps);
    shared.patches.init(kWarps);
    shared.filters.init(kWarps);
  }
  __syncthreads();  // the barriers exist
  cuda::await_previous_kernel();

  if (const int warpgroup = cuda::warpgroup_index(); warpgroup < 2) {
    cuda::raise_registers<224>();
    block.work(warpgroup, epilogue);
  } else {
    cuda::lower_registers<56>();
    if (threadIdx.x == kPatchThread) block.fetch_patches();
    if (threadIdx.x == kFilterThread) block.fetch_filters();
  }
#endif
}

// `origin` is where the first tap of pixel 0 lies in the source.
template <class Gemm, class Epilogue, class T = Gemm::Value>
bool try_launch(const Work& work, const Gemm& gemm, int origin, const Epilogue& epilogue,
                const StreamContext& context) {
  constexpr bool kForward = Gemm::kPass == Pass::kForward;
  const Im2col<T>& source = gemm.a;
  const Pixels pixels = pixels_of(source);
  const std::optional<Tiling> tiling = best_tiling(
      pixels,
      TileLimits{.lines = {28, 32}, .row_multiple = 1 << source.window_bits, .patch_bytes = sizeof(Patch)});
  if (!tiling || pixels.kernel == 1) return false;

  Convolution convolution{.tiling = *tiling, .source_pitch = source.image.pitch, .target_pitch = gemm.n()};
  const int taps = convolution.taps();
  const int blocks = std::min(convolution.tasks(), context.gpu->device.sm_count);
  const double tasks_per_block = ceil_div(convolution.tasks(), blocks);
  if (!pays(gemm, tasks_per_block * convolution.source_groups() * taps * tiling->lines(), context))
    return false;

  const int inputs = kForward ? convolution.source_pitch : convolution.target_pitch;
  const int outputs = kForward ? convolution.target_pitch : convolution.source_pitch;
  convolution.source = Pictures::patches(source.data, source.image, *tiling, origin);
  convolution.filters = tensor_map(
      gemm.b.data, {{inputs, 1, kChannels}, {taps, inputs, 1}, {outputs, taps * inputs, kChannels}});
  cuda::launch(work,
               tiling->lines() == 28 ? convolution_kernel<Gemm::kPass, T, 28, Epilogue>
                                     : convolution_kernel<Gemm::kPass, T, 32, Epilogue>,
               context.launch(blocks, kThreads, sizeof(SharedMemory)), convolution, epilogue);
  return true;
}

}  // namespace

template <class Gemm, class Epilogue>
bool try_convolution(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                     const StreamContext& context) {
  if constexpr (Gemm::kPass == Pass::kForward) {
    if (gemm.a.stride != 1) return false;
    return epilogue.argmax != nullptr ? try_launch(work, gemm, gemm.a.origin, epilogue, context)
                                      : try_launch(work, gemm, gemm.a.origin, epilogue.by_rows(), context);
  } else {
    return gemm.a.spacing.value() == 1 &&
           try_launch(work, gemm, gemm.a.origin - (gemm.a.kernel.value() - 1), epilogue, context);
  }
}

NNL_INSTANTIATE_CONVOLUTIONS(Bf16);
NNL_INSTANTIATE_CONVOLUTIONS(Fp16);

}  // namespace nnladder::v4::patch
