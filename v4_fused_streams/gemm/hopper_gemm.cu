// v4.tensor's large 16-bit GEMMs on Hopper.
// Bottleneck: mma.sync takes its operands through registers, and the same warps also compute addresses.
// Remedy:     wgmma reads them straight from shared memory, and one thread has TMA bring them.
// Benchmark:  epoch/mlp-wide:2048/v4.graph, with and without NNLADDER_NO_HOPPER=1
#include "v4_fused_streams/gemm/hopper_gemm.cuh"

#include "common/cuda/ptx/bar.cuh"
#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/cuda/ptx/wgmma.cuh"
#include "v4_fused_streams/gemm/block_tile.cuh"
#include "v4_fused_streams/gemm/pipeline.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/gemm/tma_operand.cuh"
#include "v4_fused_streams/tiles/memory.cuh"

namespace nnladder::v4 {
namespace {

// Operands move in boxes of 64 x 64 values, which lie in shared memory as they do in global memory.
constexpr int kBoxBytes = kBox * kBox * 2;
constexpr int kChunks = kBox / 8;  // of 16 bytes, in a row of a box
constexpr int kM = 2 * kBox;

// A block's warps: eight multiply, as two warpgroups with 64 rows each; one fetches; and in a weight
// gradient two add up the biases.
constexpr int kMultipliers = 256;
constexpr int kFetchWarp = 8;
constexpr int kFirstBiasWarp = 9;
constexpr int kThreads = 11 * cuda::kWarp;

template <int kN>
struct KTile {
  static constexpr int kBoxes = (kM + kN) / kBox;  // a's two, then b's

  std::uint8_t boxes[kBoxes][kBoxBytes];
};
template <int kN>
using Pipeline = TmaPipeline<KTile<kN>, 24 / KTile<kN>::kBoxes>;

struct Operands {
  TmaOperand a;
  TmaOperand b;
};

template <Pass kPass, class T, int kN, class Epilogue>
struct HopperBlock {
  using Shape = PlainGemm<kPass, T>;
  using Accumulators = AccumulatorTile<kM, kN, 1, kMultipliers, Epilogue>;
  static_assert(Accumulators::kFloats * sizeof(float) <= 24 * kBoxBytes);  // they take over the pipeline

  Pipeline<kN>& pipeline;
  int first_row;
  int first_column;
  int first_k;
  int k_tiles;

  template <bool kPlain>
  __device__ void fetch(const Operands& operands) const {
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
      pipeline.fill(k_tile, sizeof(KTile<kN>), [&](KTile<kN>& to, cuda::Barrier& barrier) {
        unrolled<KTile<kN>::kBoxes>([&](int box) {
          const bool of_a = box < 2;
          const int k = first_k + k_tile * kBox;
          const int i = of_a ? first_row + box * kBox : first_column + (box - 2) * kBox;
          const bool along = of_a ? Shape::kAAlong : Shape::kBAlong;
          const TmaOperand& operand = of_a ? operands.a : operands.b;
          operand.fetch<kPlain>(to.boxes[box], along ? i : k, along ? k : i, barrier);
        });
      });
    }
  }

  // One K-tile's wgmma instructions run while the next K-tile's are issued; a stage is handed back one K-tile
  // late.
  __device__ void multiply(float (&accumulators)[kN / 2]) const {
    const auto describe = [](const std::uint8_t* box, bool along, int k) {
      return cuda::wgmma_descriptor(box + k * (along ? 1 : kBox) * sizeof(T), along ? 16 : kBoxBytes);
    };
    cuda::hold_until_here(accumulators);
    int k_tile = 0;
    do {
      const auto& boxes = pipeline.await(k_tile).boxes;
      cuda::wgmma_fence();
#pragma unroll
      for (int k = 0; k < kBox; k += 16) {
        cuda::wgmma<T, !Shape::kAAlong, !Shape::kBAlong>(
            accumulators, describe(boxes[threadIdx.x / 128], Shape::kAAlong, k),
            describe(boxes[2], Shape::kBAlong, k));
      }
      cuda::wgmma_commit();
      cuda::wgmma_wait<1>();
      if (k_tile > 0) pipeline.release(k_tile - 1);
    } while (++k_tile < k_tiles);  // a loop that might not run would make ptxas serialize them
    cuda::wgmma_wait<0>();
    cuda::hold_until_here(accumulators);
  }

  // The bias gradient is the sum over k of a, whose boxes have eight chunks of eight outputs each. The blocks
  // that read the same a deal the chunks among them. A warp owns one box, and a lane two of its rows.
  __device__ static int own_chunk(int turn) { return static_cast<int>(turn * gridDim.y + blockIdx.y); }

  __device__ void add_biases(int box, Pack<float, 8> (&accumulators)[kChunks]) const {
    const int lane = cuda::lane_index();
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
      const T* row = reinterpret_cast<const T*>(pipeline.await(k_tile).boxes[box]) + lane * kBox;
#pragma unroll
      for (int turn = 0; turn < kChunks; ++turn) {
        if (own_chunk(turn) >= kChunks) break;
        const T* swizzled = row + (own_chunk(turn) ^ lane) % kChunks * 8;
        accumulators[turn] += load<8>(swizzled).template as<float>();
        accumulators[turn] += load<8>(swizzled + cuda::kWarp * kBox).template as<float>();
      }
      __syncwarp();  // every lane has read the stage
      pipeline.release(k_tile);
    }
  }

  // Lanes 2 * turn and the next finish that turn's chunk.
  __device__ void finish_biases(int box, const Pack<float, 8> (&accumulators)[kChunks],
                                const Epilogue& epilogue, int m) const {
    const int lane = cuda::lane_index();
    Quad quad[1] = {};
#pragma unroll
    for (int turn = 0; turn < kChunks; ++turn) {
      if (own_chunk(turn) >= kChunks) break;
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const float sum = cuda::warp_sum(accumulators[turn][j]);
        if (lane == 2 * turn + j / 4) quad[0][j % 4] = sum;
      }
    }
    const int output = first_row + box * kBox + own_chunk(lane / 2) * 8 + lane % 2 * 4;
    if (own_chunk(lane / 2) < kChunks && output < m)
      epilogue.store(m, output, epilogue.fetch(m, output), quad);
  }

  __device__ void finish(const float (&accumulators)[kN / 2], const Epilogue& epilogue, int m, int n) const {
    auto* shared = cuda::dynamic_shared<float>();
    store_matrix(shared + Accumulators::index(0, threadIdx.x / cuda::kWarp * 16, 0), Accumulators::kPitch,
                 as_sums(accumulators));
    cuda::sync_some<kMultipliers>(2);  // all accumulators are written
    Accumulators(epilogue, first_row, first_column, m, n).finish_large(shared);
  }
};

// A block owns kM x kN accumulators. Only a weight gradient has split-K.
template <Pass kPass, class T, int kN, class Epilogue>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_gemm_kernel([[maybe_unused]] const __grid_constant__ Operands operands,
                       [[maybe_unused]] const __grid_constant__ Epilogue epilogue, [[maybe_unused]] int m,
                       [[maybe_unused]] int n, [[maybe_unused]] int k, [[maybe_unused]] int split_depth) {
#if NNL_HAS_WGMMA
  const int first_k = kPass == Pass::kGradient ? static_cast<int>(blockIdx.z) * split_depth : 0;
  const HopperBlock<kPass, T, kN, Epilogue> block{
      *cuda::dynamic_shared<Pipeline<kN>>(), static_cast<int>(blockIdx.x * kM),
      static_cast<int>(blockIdx.y * kN), first_k,
      ceil_div(kPass == Pass::kGradient ? min(split_depth, k - first_k) : k, kBox)};
  bool with_biases = false;
  if constexpr (kPass == Pass::kGradient) with_biases = epilogue.has_biases() && blockIdx.y < kChunks;
  const int warp = uniform_warp_index();
  if (threadIdx.x == 0) block.pipeline.init(kMultipliers / cuda::kWarp + (with_biases ? 2 : 0));
  if (warp == kFetchWarp && leads_warp()) {
    operands.a.prefetch();
    operands.b.prefetch();
  }
  const bool are_plain = operands.a.is_plain() && operands.b.is_plain();  // and so need no branch a box
  __syncthreads();                                                        // the barriers exist
  cuda::await_previous_kernel(epilogue);

  // Each role meets the others once more, when nobody reads the pipeline any longer and the accumulators may
  // have it.
  if (warp < kFetchWarp) {
    float accumulators[kN / 2] = {};
    block.multiply(accumulators);
    cuda::sync_some<kThreads>();
    block.finish(accumulators, epilogue, m, n);
  } else {
    const bool adds_biases = with_biases && warp >= kFirstBiasWarp;
    Pack<float, 8> biases[kChunks] = {};
    if (threadIdx.x == kFetchWarp * cuda::kWarp)
      are_plain ? block.template fetch<true>(operands) : block.template fetch<false>(operands);
    if (adds_biases) block.add_biases(warp - kFirstBiasWarp, biases);
    __syncwarp();
    cuda::sync_some<kThreads>();
    if (adds_biases) block.finish_biases(warp - kFirstBiasWarp, biases, epilogue, m);
  }
#endif
}

}  // namespace

template <class Gemm, class Epilogue>
bool try_hopper_gemm(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                     const StreamContext& context) {
  const cuda::Device& device = context.gpu->device;
  const int m = gemm.m();
  const int n = gemm.n();
  const auto with = [&]<int kN>(std::integral_constant<int, kN>) {
    // On mma.sync a dense layer has smaller tiles to fill the card with, and a convolution does not.
    constexpr double kLeastShare = (Gemm::kConvolution ? 0.4 : 0.6) + (kN == 256 ? 0.1 : 0);
    dim3 grid(ceil_div(m, kM), ceil_div(n, kN));
    Epilogue ending = epilogue;
    int split_depth = gemm.k();
    if constexpr (Gemm::kPass == Pass::kGradient && Gemm::kConvolution) {
      const int wanted =
          std::min<int>({device.sm_count / static_cast<int>(grid.x * grid.y), gemm.k() / (2 * kShortestSplit),
                         static_cast<int>(context.partials_size / epilogue.count)});
      split_depth = round_up(ceil_div(gemm.k(), std::max(1, wanted)), kBox);
      grid.z = ceil_div(gemm.k(), split_depth);
      if (grid.z > 1) ending.partials = context.partials;
    }
    if (2 * n <= kN || grid.x * grid.y * grid.z < kLeastShare * device.sm_count) return false;
    if (static_cast<int>(grid.y) > device.most_grid_y) return false;
    const std::optional<TmaOperand> a = TmaOperand::of(gemm.a);
    const std::optional<TmaOperand> b = TmaOperand::of(gemm.b);
    if (!a || !b) return false;
    cuda::launch(work, hopper_gemm_kernel<Gemm::kPass, typename Gemm::Value, kN, Epilogue>,
                 context.launch(grid, kThreads, sizeof(Pipeline<kN>)), Operands{*a, *b}, ending, m, n,
                 gemm.k(), split_depth);
    if constexpr (Gemm::kPass == Pass::kGradient) {
      if (grid.z > 1) finish_update(context.partials, static_cast<int>(grid.z), epilogue, context);
    }
    return true;
  };
  // With a short sum the epilogue is all the work, and two smaller blocks an SM do that better.
  if (2 * m <= kM || gemm.k() < 4 * kBox) return false;
  return with(std::integral_constant<int, 256>{}) || with(std::integral_constant<int, 128>{});
}

NNL_INSTANTIATE_HOPPER_GEMMS(Bf16);
NNL_INSTANTIATE_HOPPER_GEMMS(Fp16);

}  // namespace nnladder::v4
