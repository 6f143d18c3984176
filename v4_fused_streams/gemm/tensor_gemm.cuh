// v4.tensor
// Bottleneck: the FP32 product is near the limit of the FP32 units, and the tensor cores stand idle.
// Remedy:     mma.sync on TF32 or BF16 operands, with FP32 sums. It eats operands so fast that several steps
//             must be on their way at once: cp.async fills a ring of buffers in shared memory.
// Benchmark:  epoch/mlp-wide:2048/v4.tensor
#pragma once

#include "v4_fused_streams/gemm/hopper_gemm.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/gemm/tile.cuh"

namespace nnladder::v4 {

// A block owns kM x kN sums. Its warps form a kWarpsM x kWarpsN x kSlices box: the last axis splits each
// step's k, which keeps all warps busy on a small tile. A step is kStepBytes deep; the ring holds kSteps.
template <class T, int kRowsOfTile, int kColumnsOfTile, int kStepBytes, int kRing, int kWarpRows,
          int kWarpColumns, int kWarpSlices>
struct TensorTile {
  static constexpr int kM = kRowsOfTile;
  static constexpr int kN = kColumnsOfTile;
  static constexpr int kDepth = kStepBytes / sizeof(T);
  static constexpr int kSteps = kRing;
  static constexpr int kWarpsM = kWarpRows;
  static constexpr int kWarpsN = kWarpColumns;
  static constexpr int kSlices = kWarpSlices;
  static constexpr int kThreads = kWarpsM * kWarpsN * kSlices * cuda::kWarp;
  // A fragment is 16 rows of an operand by 32 bytes of k.
  static constexpr int kFragmentDepth = 32 / sizeof(T);
  static constexpr int kFragmentsM = kM / kWarpsM / 16;
  static constexpr int kFragmentsN = kN / kWarpsN / 16;
  static_assert(kDepth % (kSlices * kFragmentDepth) == 0);
};

using Fragment = std::uint32_t[4];

// One operand's step in shared memory, oriented as in global memory.
template <class Tile, class Operand, bool kAlong, int kSide>
struct SharedStep {
  using Reader = TileReader<Operand, kAlong, kSide, Tile::kDepth, Tile::kThreads>;
  using T = typename Operand::Value;
  // The padding spreads the rows of a fragment over all 32 banks.
  static constexpr int kPitch = Reader::kColumns + (kAlong ? Reader::kChunk : 8);
  static constexpr int kValues = Reader::kRows * kPitch;

  __device__ static T* own_chunk(T* step, int round) {
    return step + Reader::row(round) * kPitch + Reader::column();
  }

  __device__ static void start_copy(Reader& reader, int first_k, T* step) {
    reader.read(first_k, [&](int round, const T* from) {
      cuda::start_copy<Operand::kOverlaps>(own_chunk(step, round), from);
    });
  }

  // Rows `first` to `first + 15`, in the layout of mma's operand a. As operand b, that is two: registers 0
  // and 2 for the first eight rows, 1 and 3 for the others.
  __device__ static void load_fragment(const T* step, int first, int k, Fragment& fragment) {
    const int lane = cuda::lane_index();
    if constexpr (kAlong) {
      cuda::load_matrices<false>(fragment, cuda::shared_address(step + (first + lane % 16) * kPitch + k +
                                                                lane / 16 * Reader::kChunk));
    } else if constexpr (std::is_same_v<T, Bf16>) {
      cuda::load_matrices<true>(
          fragment,
          cuda::shared_address(step + (k + lane / 16 * 8 + lane % 8) * kPitch + first + (lane & 8)));
    } else {  // ldmatrix cannot transpose 32-bit values
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        fragment[i] =
            __float_as_uint(step[(k + lane % 4 + i / 2 * 4) * kPitch + first + lane / 4 + i % 2 * 8]);
      }
    }
    if constexpr (std::is_same_v<T, float>) {
#pragma unroll
      for (std::uint32_t& bits : fragment) bits = cuda::round_to_tf32(__uint_as_float(bits));
    }
  }
};

// One block's share of a product, as phases.
template <class Tile, class Product, class Epilogue>
class TensorBlock {
  using T = typename Product::Value;
  using A = SharedStep<Tile, typename Product::A, Product::kAAlong, Tile::kM>;
  using B = SharedStep<Tile, typename Product::B, Product::kBAlong, Tile::kN>;
  using Sums = SumTile<Tile::kM, Tile::kN, Tile::kSlices, Tile::kThreads, Epilogue>;
  using Biases = BiasSums<typename A::Reader, Tile::kThreads>;
  static constexpr bool kHasBiases = Product::kPass == Pass::kGradient;
  static constexpr int kStepValues = A::kValues + B::kValues;

 public:
  // The sums take over the ring's memory. A short sum does not need the whole ring.
  static std::size_t shared_bytes(int k) {
    return std::max(std::min(Tile::kSteps, ceil_div(k, Tile::kDepth)) * kStepValues * sizeof(T),
                    (Sums::kFloats + (kHasBiases ? Biases::kFloats : 0)) * sizeof(float));
  }

  __device__ static void run(const Product& product, const Epilogue& epilogue, int slice_depth) {
    const int first_row = blockIdx.x * Tile::kM;
    const int first_column = blockIdx.y * Tile::kN;
    const int first_k = blockIdx.z * slice_depth;
    const int depth = min(slice_depth, product.k() - first_k);
    const int steps = ceil_div(depth, Tile::kDepth);
    typename A::Reader a(product.a, first_row);
    typename B::Reader b(product.b, first_column);
    const auto start_step = [&](int step) {
      if (step < steps) {
        A::start_copy(a, first_k + step * Tile::kDepth, buffer(step));
        B::start_copy(b, first_k + step * Tile::kDepth, buffer(step) + A::kValues);
      }
      cuda::close_copy_group();  // even an empty one, so that groups count steps
    };
    TensorBlock block;
    Biases biases;
    cuda::await_previous_kernel();

#pragma unroll
    for (int step = 0; step < Tile::kSteps - 1; ++step) start_step(step);
    const Sums tile(epilogue, first_row, first_column, product.m(), product.n());
    for (int step = 0; step < steps; ++step) {
      cuda::await_copy_groups<Tile::kSteps - 2>();
      __syncthreads();  // everyone's part of this step has arrived, and the last step's buffer is free
      start_step(step + Tile::kSteps - 1);
      block.multiply(buffer(step));
      if (kHasBiases && Biases::wanted()) {
#pragma unroll
        for (int round = 0; round < A::Reader::kRounds; ++round) {
          biases.add(load<A::Reader::kChunk>(A::own_chunk(buffer(step), round)));
        }
      }
    }

    float* sums = cuda::dynamic_shared<float>();
    __syncthreads();  // nobody still reads the ring
    block.publish(sums);
    if constexpr (kHasBiases) {
      if (Biases::wanted()) biases.publish(sums + Sums::kFloats);
    }
    __syncthreads();  // all sums are written
    if constexpr (kHasBiases) {
      if (Biases::wanted()) Biases::finish(sums + Sums::kFloats, epilogue, first_row, product.m());
    }
    tile.finish(sums);
  }

 private:
  __device__ static T* buffer(unsigned step) {
    return cuda::dynamic_shared<T>() + step % Tile::kSteps * kStepValues;
  }

  // This warp's place in the box.
  __device__ static int warp() { return threadIdx.x / cuda::kWarp; }
  __device__ static int warp_row() { return warp() % Tile::kWarpsM * Tile::kFragmentsM * 16; }
  __device__ static int warp_column() {
    return warp() / Tile::kWarpsM % Tile::kWarpsN * Tile::kFragmentsN * 16;
  }
  __device__ static int warp_slice() {
    return Tile::kSlices > 1 ? warp() / (Tile::kWarpsM * Tile::kWarpsN) : 0;
  }

  __device__ void multiply(const T* step) {
#pragma unroll
    for (int round = 0; round < Tile::kDepth / Tile::kFragmentDepth / Tile::kSlices; ++round) {
      const int k = (round * Tile::kSlices + warp_slice()) * Tile::kFragmentDepth;
      Fragment b[Tile::kFragmentsN];
#pragma unroll
      for (int j = 0; j < Tile::kFragmentsN; ++j)
        B::load_fragment(step + A::kValues, warp_column() + 16 * j, k, b[j]);
#pragma unroll
      for (int i = 0; i < Tile::kFragmentsM; ++i) {
        Fragment a;
        A::load_fragment(step, warp_row() + 16 * i, k, a);
#pragma unroll
        for (int j = 0; j < 2 * Tile::kFragmentsN; ++j) {
          if constexpr (std::is_same_v<T, Bf16>) {
            cuda::mma_bf16(sums_[i][j], a, b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
          } else {
            cuda::mma_tf32(sums_[i][j], a, b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
          }
        }
      }
    }
  }

  __device__ void publish(float* shared) const {
    const int lane = cuda::lane_index();
    float* corner = shared + Sums::index(warp_slice(), warp_row() + lane / 4, warp_column() + lane % 4 * 2);
#pragma unroll
    for (int i = 0; i < Tile::kFragmentsM; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * Tile::kFragmentsN; ++j) {
        const float(&sums)[4] = sums_[i][j];
        store(corner + Sums::index(0, 16 * i, 8 * j), Pack<float, 2>{sums[0], sums[1]});
        store(corner + Sums::index(0, 16 * i + 8, 8 * j), Pack<float, 2>{sums[2], sums[3]});
      }
    }
  }

  float sums_[Tile::kFragmentsM][2 * Tile::kFragmentsN][4] = {};
};

template <class Tile, class Product, class Epilogue>
__global__ void __launch_bounds__(Tile::kThreads, 512 / Tile::kThreads)
    tensor_product_kernel([[maybe_unused]] const __grid_constant__ Product product,
                          [[maybe_unused]] const __grid_constant__ Epilogue epilogue,
                          [[maybe_unused]] int slice_depth) {
#ifdef NNL_TENSOR_CORES
  TensorBlock<Tile, Product, Epilogue>::run(product, epilogue, slice_depth);
#endif
}

template <class T>
struct TensorBackend {
  // Large tiles read each operand the fewest times. Small ones spread a small product over the whole card
  // and have all of its k in flight at once. All fit the 99 KB of shared memory that Ada allows a block.
  // clang-format off
  //                           m    n  bytes ring  warps
  using Tiny   = TensorTile<T,  16,  16, 512,  5,  1, 1, 8>;
  using Small  = TensorTile<T,  32,  32, 256,  4,  2, 1, 4>;
  using Medium = TensorTile<T,  64,  64, 128,  4,  2, 2, 2>;
  using Large  = TensorTile<T, 128, 128,  64,  4,  2, 4, 1>;
  // A convolution has very many pixels and few channels.
  using Tall32 = TensorTile<T, 128,  32,  64,  4,  4, 1, 1>;
  using Tall64 = TensorTile<T, 256,  64,  64,  3,  4, 2, 1>;
  using Wide64 = TensorTile<T,  64, 128, 128,  3,  1, 4, 2>;
  // clang-format on

  int multiprocessors;
  bool on_hopper;

  template <class Product, class Epilogue>
  void multiply(const Work& work, const Product& product, const Epilogue& epilogue, const Lane& lane) const {
    const auto with = [&]<class Tile>(Tile) {
      launch_tiles<Tile>(work, tensor_product_kernel<Tile, Product, Epilogue>,
                         TensorBlock<Tile, Product, Epilogue>::shared_bytes(product.k()), product, epilogue,
                         multiprocessors, lane);
    };
    if constexpr (!Product::kConvolution) {
      if constexpr (std::is_same_v<T, Bf16>) {
        if (on_hopper && try_hopper_product(work, product, epilogue, multiprocessors, lane)) return;
      }
      if (suits<Large>(product, multiprocessors)) return with(Large{});
      if (suits<Medium>(product, multiprocessors)) return with(Medium{});
      if constexpr (Product::kPass == Pass::kForward) {
        if (2 * tiles_of<Small>(product) < multiprocessors && product.k() > Small::kDepth)
          return with(Tiny{});
      }
      with(Small{});
    } else if constexpr (Product::kPass == Pass::kGradient) {
      if (product.m() <= 32 || product.n() <= 32) return with(Small{});
      product.m() <= 64 ? with(Wide64{}) : with(Large{});
    } else {
      if (product.n() <= 32) return with(Tall32{});
      product.n() <= 64 ? with(Tall64{}) : with(Large{});
    }
  }
};

}  // namespace nnladder::v4
