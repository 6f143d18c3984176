// v4.tensor's large BF16 products on Hopper.
// Bottleneck: mma.sync takes its operands through registers, and the same warps also compute addresses.
// Remedy:     wgmma reads them straight from shared memory, and one thread has the copy engine bring them.
// Benchmark:  epoch/mlp-wide:2048/v4.graph, with and without NNLADDER_NO_HOPPER=1
#include "v4_fused_streams/gemm/hopper_gemm.cuh"

#include <stdexcept>

#include "common/cuda/hopper.cuh"
#include "v4_fused_streams/gemm/tile.cuh"

namespace nnladder::v4 {
namespace {

// Operands move in boxes of 64 x 64 values, which lie in shared memory as they do in global memory.
constexpr int kBox = 64;
constexpr int kBoxBytes = kBox * kBox * sizeof(Bf16);
constexpr int kM = 2 * kBox;

// A block's warps: eight multiply, as two warpgroups with 64 rows each; one fetches; and in a weight
// gradient two add up the biases.
constexpr int kMultipliers = 256;
constexpr int kFetchWarp = 8;
constexpr int kFirstBiasWarp = 9;
constexpr int kThreads = 11 * cuda::kWarp;

template <int kN>
struct Ring {
  static constexpr int kBoxes = (kM + kN) / kBox;  // a step: a's two, then b's
  static constexpr int kSteps = 24 / kBoxes;

  std::uint8_t boxes[kSteps][kBoxes][kBoxBytes];
  cuda::Barrier filled[kSteps];
  cuda::Barrier emptied[kSteps];
};

struct Operands {
  CUtensorMap a;
  CUtensorMap b;
};

template <Pass kPass, int kN, class Epilogue>
struct HopperBlock {
  using Shape = PlainProduct<kPass>;
  using Sums = SumTile<kM, kN, 1, kMultipliers, Epilogue, 8>;
  static constexpr int kSteps = Ring<kN>::kSteps;
  static_assert(Sums::kFloats * sizeof(float) <= sizeof(Ring<kN>::boxes));

  Ring<kN>& ring;
  int first_row;
  int first_column;
  int steps;

  __device__ void fetch(const Operands& operands) const {
    for (int step = 0; step < steps; ++step) {
      const int slot = step % kSteps;
      if (step >= kSteps) ring.emptied[slot].await(step / kSteps - 1);
      ring.filled[slot].arrive_expecting(sizeof ring.boxes[slot]);
#pragma unroll
      for (int box = 0; box < Ring<kN>::kBoxes; ++box) {
        const bool of_a = box < 2;
        const int i = of_a ? first_row + box * kBox : first_column + (box - 2) * kBox;
        const bool along = of_a ? Shape::kAAlong : Shape::kBAlong;
        cuda::copy_box(ring.boxes[slot][box], of_a ? operands.a : operands.b, along ? i : step * kBox,
                       along ? step * kBox : i, ring.filled[slot]);
      }
    }
  }

  // One step's products run while the next step's are issued; a slot is handed back one step late.
  __device__ void multiply(float (&sums)[kN / 2]) const {
    const auto describe = [](const std::uint8_t* box, bool along, int k) {
      return cuda::describe_operand(box + k * (along ? 1 : kBox) * sizeof(Bf16), along ? 16 : kBoxBytes);
    };
    cuda::hold_until_here(sums);
    int step = 0;
    do {
      const int slot = step % kSteps;
      ring.filled[slot].await(step / kSteps);
      cuda::begin_products();
#pragma unroll
      for (int k = 0; k < kBox; k += 16) {
        cuda::start_product<!Shape::kAAlong, !Shape::kBAlong>(
            sums, describe(ring.boxes[slot][threadIdx.x / 128], Shape::kAAlong, k),
            describe(ring.boxes[slot][2], Shape::kBAlong, k));
      }
      cuda::close_product_group();
      cuda::await_product_groups<1>();
      if (step > 0 && cuda::lane_index() == 0) ring.emptied[(step - 1) % kSteps].arrive();
    } while (++step < steps);  // a loop that might not run would make ptxas serialize the products
    cuda::await_product_groups<0>();
    cuda::hold_until_here(sums);
  }

  // A warp owns one box of a; a lane owns eight of its columns in every fourth row.
  __device__ Pack<float, 8> add_biases(int box) const {
    Pack<float, 8> sums{};
    for (int step = 0; step < steps; ++step) {
      const int slot = step % kSteps;
      ring.filled[slot].await(step / kSteps);
#pragma unroll
      for (int row = cuda::lane_index() / 8, i = 0; i < kBox / 4; row += 4, ++i) {
        const int swizzled = (cuda::lane_index() ^ row) % 8;
        sums += load<8>(reinterpret_cast<const Bf16*>(ring.boxes[slot][box]) + row * kBox + swizzled * 8)
                    .as<float>();
      }
      __syncwarp();  // every lane has read the slot
      if (cuda::lane_index() == 0) ring.emptied[slot].arrive();
    }
#pragma unroll
    for (float& sum : sums.values) sum = cuda::warp_sum<8>(sum);
    return sums;
  }

  __device__ void finish_biases(const Pack<float, 8>& sums, int box, const Epilogue& epilogue, int m) const {
    const int lane = cuda::lane_index();
    const int output = first_row + box * kBox + lane % 8 * 8 + lane / 8 * 4;
    if (lane >= 16 || output >= m) return;
    Quad quad[1];
#pragma unroll
    for (int j = 0; j < 4; ++j) quad[0][j] = lane < 8 ? sums[j] : sums[j + 4];
    epilogue.store(m, output, epilogue.fetch(m, output), quad);
  }

  __device__ void finish(const float (&sums)[kN / 2], const Epilogue& epilogue, int m, int n) const {
    auto* shared = reinterpret_cast<float*>(ring.boxes);
    const int lane = cuda::lane_index();
    float* corner = shared + Sums::index(0, threadIdx.x / cuda::kWarp * 16 + lane / 4, lane % 4 * 2);
#pragma unroll
    for (int j = 0; j < kN / 8; ++j) {
      store(corner + Sums::index(0, 0, 8 * j), Pack<float, 2>{sums[4 * j], sums[4 * j + 1]});
      store(corner + Sums::index(0, 8, 8 * j), Pack<float, 2>{sums[4 * j + 2], sums[4 * j + 3]});
    }
    cuda::numbered_barrier<2, kMultipliers>();  // all sums are written
    Sums(epilogue, first_row, first_column, m, n).finish(shared);
  }
};

// A block owns kM x kN sums.
template <Pass kPass, int kN, class Epilogue>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_product_kernel([[maybe_unused]] const __grid_constant__ Operands operands,
                          [[maybe_unused]] const __grid_constant__ Epilogue epilogue, [[maybe_unused]] int m,
                          [[maybe_unused]] int n, [[maybe_unused]] int k) {
#ifdef NNL_HOPPER
  const HopperBlock<kPass, kN, Epilogue> block{*cuda::dynamic_shared<Ring<kN>>(),
                                               static_cast<int>(blockIdx.x * kM),
                                               static_cast<int>(blockIdx.y * kN), ceil_div(k, kBox)};
  const bool with_biases = kPass == Pass::kGradient && blockIdx.y == 0;
  const int warp =
      __shfl_sync(cuda::kAllLanes, threadIdx.x / cuda::kWarp, 0);  // so ptxas knows it is uniform
  if (threadIdx.x < Ring<kN>::kSteps) {
    block.ring.filled[threadIdx.x].init(1);
    block.ring.emptied[threadIdx.x].init(kMultipliers / cuda::kWarp + (with_biases ? 2 : 0));
    cuda::fence_shared_for_copy_engine();
  }
  __syncthreads();  // the barriers exist
  cuda::await_previous_kernel();

  // Each role meets the others once more, when nobody reads the ring any longer and the sums may have it.
  if (warp < kFetchWarp) {
    float sums[kN / 2] = {};
    block.multiply(sums);
    cuda::numbered_barrier<1, kThreads>();
    block.finish(sums, epilogue, m, n);
  } else {
    const bool adds_biases = with_biases && warp >= kFirstBiasWarp;
    Pack<float, 8> biases{};
    if (threadIdx.x == kFetchWarp * cuda::kWarp) block.fetch(operands);
    if (adds_biases) biases = block.add_biases(warp - kFirstBiasWarp);
    __syncwarp();
    cuda::numbered_barrier<1, kThreads>();
    if (adds_biases) block.finish_biases(biases, warp - kFirstBiasWarp, epilogue, m);
  }
#endif
}

CUtensorMap describe_for_copy_engine(const Matrix<Bf16>& matrix) {
  // The driver's function is looked up at run time: linking to it would stop the program where there is none.
  static auto* const kEncode = [] {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    cuda::check(
        cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault),
        "cuTensorMapEncodeTiled");
#else
    cuda::check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault),
                "cuTensorMapEncodeTiled");
#endif
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const cuuint64_t sides[] = {static_cast<cuuint64_t>(matrix.columns), static_cast<cuuint64_t>(matrix.rows)};
  const cuuint64_t row_bytes = sides[0] * sizeof(Bf16);
  const cuuint32_t box[] = {kBox, kBox};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map;
  if (kEncode == nullptr ||
      kEncode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, const_cast<Bf16*>(matrix.data), sides, &row_bytes,
              box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed in cuTensorMapEncodeTiled");
  }
  return map;
}

}  // namespace

template <Pass kPass, class Epilogue>
bool try_hopper_product(const Work& work, const PlainProduct<kPass>& product, const Epilogue& epilogue,
                        int multiprocessors, const Lane& lane) {
  const int m = product.m();
  const int n = product.n();
  const auto with = [&]<int kN>(std::integral_constant<int, kN>) {
    const dim3 grid(ceil_div(m, kM), ceil_div(n, kN));
    if (2 * n <= kN || 10 * grid.x * grid.y < 7U * multiprocessors) return false;
    cuda::launch(work, hopper_product_kernel<kPass, kN, Epilogue>,
                 lane.launch(grid, kThreads, sizeof(Ring<kN>)),
                 Operands{describe_for_copy_engine(product.a), describe_for_copy_engine(product.b)}, epilogue,
                 m, n, product.k());
    return true;
  };
  // With a short sum the epilogue is all the work, and two smaller blocks a multiprocessor do that better.
  if (2 * m <= kM || product.k() < 4 * kBox) return false;
  return with(std::integral_constant<int, 256>{}) || with(std::integral_constant<int, 128>{});
}

template bool try_hopper_product(const Work&, const PlainProduct<Pass::kForward>&, const Activate<Bf16, 1>&,
                                 int, const Lane&);
template bool try_hopper_product(const Work&, const PlainProduct<Pass::kBackward>&, const PassBack<Bf16>&,
                                 int, const Lane&);
template bool try_hopper_product(const Work&, const PlainProduct<Pass::kGradient>&, const Update<Bf16>&, int,
                                 const Lane&);

}  // namespace nnladder::v4
