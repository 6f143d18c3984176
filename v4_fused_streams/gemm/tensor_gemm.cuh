// v4.tensor
// Bottleneck: the FP32 GEMM is near the limit of the FP32 units, and the tensor cores stand idle.
// Remedy:     mma.sync on TF32, BF16 or FP16 operands, with FP32 accumulators. It eats operands so fast that
//             several K-tiles must be on their way at once, in a multistage pipeline: cp.async fills one in
//             shared memory, and Turing keeps one in registers.
// Benchmark:  epoch/mlp-wide:2048/v4.tensor
#pragma once

#include "v4_fused_streams/gemm/block_tile.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4 {

// A block owns kM x kN accumulators. Its warps form a kWarpsM x kWarpsN x kSplits box: the last axis splits
// each K-tile's k, which keeps all warps busy on a small tile. A K-tile is kKTileBytes deep; the pipeline has
// kStages.
template <class TensorCores, int kRowsOfTile, int kColumnsOfTile, int kKTileBytes, int kPipelineStages,
          int kWarpRows, int kWarpColumns, int kWarpSplits>
struct TensorTile {
  using Cores = TensorCores;
  using T = typename Cores::Value;
  using Copy = typename Cores::Copy;
  static constexpr int kM = kRowsOfTile;
  static constexpr int kN = kColumnsOfTile;
  static constexpr int kDepth = kKTileBytes / sizeof(T);
  static constexpr int kStages = kPipelineStages;
  // All stages but one are on their way: into buffers of their own, or into sets of registers and then two
  // buffers.
  static constexpr int kBuffers = Copy::kInRegisters ? 2 : kStages;
  static constexpr int kRegisterSets = Copy::kInRegisters ? kStages - 1 : 1;
  static constexpr int kWarpsM = kWarpRows;
  static constexpr int kWarpsN = kWarpColumns;
  static constexpr int kSplits = kWarpSplits;
  static constexpr int kThreads = kWarpsM * kWarpsN * kSplits * cuda::kWarp;
  // A fragment is 16 rows of an operand by 32 bytes of k.
  static constexpr int kFragmentDepth = 32 / sizeof(T);
  static constexpr int kFragmentsM = kM / kWarpsM / 16;
  static constexpr int kFragmentsN = kN / kWarpsN / 16;
  static_assert(kDepth % (kSplits * kFragmentDepth) == 0);
};

// One operand's K-tile in shared memory, oriented as in global memory.
template <class Shape, class Operand, bool kAlong, int kSide>
struct SharedKTile {
  using Reader = TileReader<Operand, kAlong, kSide, Shape::kDepth, Shape::kThreads>;
  using T = typename Operand::Value;
  // The padding spreads the rows of a fragment over all 32 banks.
  static constexpr int kPitch = Reader::kColumns + (kAlong ? Reader::kChunk : 8);
  static constexpr int kValues = Reader::kRows * kPitch;

  __device__ static T* own_chunk(T* k_tile, int round) {
    return k_tile + Reader::row(round) * kPitch + Reader::column();
  }

  // This thread's chunks, on their way.
  struct Copies {
    typename Shape::Copy of_round[Reader::kRounds];

    __device__ void start(Reader& reader, int first_k, T* k_tile) {
      reader.read(first_k, [&](int round, const T* from) {
        of_round[round].template start<Operand::kOverlaps>(own_chunk(k_tile, round), from);
      });
    }
    __device__ void land(T* k_tile) const {
      unrolled<Reader::kRounds>([&](int round) { of_round[round].land(own_chunk(k_tile, round)); });
    }
  };

  template <class Biases>
  __device__ static void add_own_chunks(T* k_tile, Biases& biases) {
    unrolled<Reader::kRounds>([&](int round) { biases.add(load<Reader::kChunk>(own_chunk(k_tile, round))); });
  }

  // Rows `first` to `first + 15`, for mma's operand a or b.
  template <bool kAsB>
  __device__ static Tile<> load_fragment(const T* k_tile, int first, int k) {
    Tile<> tile;
    if constexpr (kAlong || sizeof(T) == 2) {
      constexpr auto kOrder = kAsB == kAlong ? kAcrossFirst : kDownFirst;
      const auto address = [&](Chunk own) {
        const T* corner = k_tile + (kAlong ? first * kPitch + k : k * kPitch + first);
        return cuda::shared_address(corner + own.row() * kPitch + own.across * Reader::kChunk);
      };
      tile = SharedTile<kOrder, !kAlong>::where(address).load();
    } else {  // ldmatrix cannot transpose 32-bit values
      tile = map(places({first, 0}),
                 [&](Place at) { return __float_as_uint(k_tile[(k + at.column / 2) * kPitch + at.row]); });
    }
    if constexpr (sizeof(T) == 4)
      tile = map(tile, [](Word bits) { return cuda::round_to_tf32(__uint_as_float(bits)); });
    return tile;
  }
};

// One warp's accumulators.
template <class Shape>
struct WarpSums {
  static constexpr int kColumns = 16 * Shape::kFragmentsN;
  Sums<16, kColumns> values[Shape::kFragmentsM] = {};

  // This warp's place in the box.
  __device__ static int warp() { return threadIdx.x / cuda::kWarp; }
  __device__ static int first_row() { return warp() % Shape::kWarpsM * Shape::kFragmentsM * 16; }
  __device__ static int first_column() {
    return warp() / Shape::kWarpsM % Shape::kWarpsN * Shape::kFragmentsN * 16;
  }
  __device__ static int split() {
    return Shape::kSplits > 1 ? warp() / (Shape::kWarpsM * Shape::kWarpsN) : 0;
  }

  // One K-tile. B is a SharedKTile, and load_a(i, k) gives this warp's fragment i of the other operand.
  template <class B, class LoadA>
  __device__ void add(const typename Shape::T* b_tile, const LoadA& load_a) {
    unrolled<Shape::kDepth / Shape::kFragmentDepth / Shape::kSplits>([&](int round) {
      const int k = (round * Shape::kSplits + split()) * Shape::kFragmentDepth;
      const Tile<kColumns, 16> b = stacked<kColumns>(
          [&](int j) { return B::template load_fragment<true>(b_tile, first_column() + 16 * j, k); });
      unrolled<Shape::kFragmentsM>(
          [&](int i) { add_product<typename Shape::Cores>(values[i], load_a(i, k), b); });
    });
  }

  // Into an AccumulatorTile.
  template <class Accumulators>
  __device__ void publish(float* to) const {
    float* corner = to + Accumulators::index(split(), first_row(), first_column());
    unrolled<Shape::kFragmentsM>([&](int i) {
      store_matrix(corner + Accumulators::index(0, 16 * i, 0), Accumulators::kPitch, values[i]);
    });
  }
};

// One block's share of a GEMM, as phases.
template <class TileShape, class Gemm, class Epilogue>
class TensorBlock {
 public:
  using Shape = TileShape;
  static constexpr bool kCompiled = Shape::Cores::kCompiled;

 private:
  using T = typename Gemm::Value;
  using A = SharedKTile<Shape, typename Gemm::A, Gemm::kAAlong, Shape::kM>;
  using B = SharedKTile<Shape, typename Gemm::B, Gemm::kBAlong, Shape::kN>;
  using Accumulators = AccumulatorTile<Shape::kM, Shape::kN, Shape::kSplits, Shape::kThreads, Epilogue>;
  using Biases = BiasGradient<typename A::Reader, Shape::kThreads>;
  static constexpr bool kHasBiases = Gemm::kPass == Pass::kGradient;
  static constexpr int kSets = Shape::kRegisterSets;
  static constexpr int kKTileValues = A::kValues + B::kValues;

 public:
  // The accumulators take over the pipeline's memory. A short sum does not need the whole pipeline.
  static std::size_t shared_bytes(int k) {
    return std::max(std::min(Shape::kBuffers, ceil_div(k, Shape::kDepth)) * kKTileValues * sizeof(T),
                    (Accumulators::kFloats + (kHasBiases ? Biases::kFloats : 0)) * sizeof(float));
  }

  __device__ static void run(const Gemm& gemm, const Epilogue& epilogue, const BlockPlace& place) {
    const int first_row = place.first_row;
    const int first_column = place.first_column;
    const int first_k = place.first_k;
    const int k_tiles = ceil_div(place.depth, Shape::kDepth);
    typename A::Reader a(gemm.a, first_row);
    typename B::Reader b(gemm.b, first_column);
    typename A::Copies a_copies[kSets];
    typename B::Copies b_copies[kSets];
    const auto start_k_tile = [&](int k_tile, int set) {
      if (k_tile < k_tiles) {
        a_copies[set].start(a, first_k + k_tile * Shape::kDepth, buffer(k_tile));
        b_copies[set].start(b, first_k + k_tile * Shape::kDepth, buffer(k_tile) + A::kValues);
      }
      Shape::Copy::commit();  // even an empty group, so that groups count K-tiles
    };
    WarpSums<Shape> sums;
    Biases biases;
    const auto take_k_tile = [&](int k_tile, int set) {
      Shape::Copy::template wait<Shape::kStages - 2>();
      a_copies[set].land(buffer(k_tile));
      b_copies[set].land(buffer(k_tile) + A::kValues);
      __syncthreads();  // everyone's part of this K-tile has arrived, and the last K-tile's buffer is free
      start_k_tile(k_tile + Shape::kStages - 1, set);
      sums.template add<B>(buffer(k_tile) + A::kValues, [&](int i, int k) {
        return A::template load_fragment<false>(buffer(k_tile), sums.first_row() + 16 * i, k);
      });
      if (kHasBiases && Biases::wanted(first_column)) A::add_own_chunks(buffer(k_tile), biases);
    };
    cuda::await_previous_kernel(gemm, epilogue);

#pragma unroll
    for (int k_tile = 0; k_tile < Shape::kStages - 1; ++k_tile) start_k_tile(k_tile, k_tile % kSets);
    const Accumulators tile(epilogue, first_row, first_column, gemm.m(), gemm.n());
    for (int first = 0; first < k_tiles; first += kSets) {
#pragma unroll  // only a constant can name a register
      for (int set = 0; set < kSets; ++set) {
        if (first + set < k_tiles) take_k_tile(first + set, set);
      }
    }

    float* accumulators = cuda::dynamic_shared<float>();
    __syncthreads();  // nobody still reads the pipeline
    sums.template publish<Accumulators>(accumulators);
    if constexpr (kHasBiases) {
      if (Biases::wanted(first_column)) biases.publish(accumulators + Accumulators::kFloats);
    }
    __syncthreads();  // all accumulators are written
    if constexpr (kHasBiases) {
      if (Biases::wanted(first_column))
        Biases::finish(accumulators + Accumulators::kFloats, epilogue, first_row, gemm.m());
    }
    tile.finish(accumulators);
  }

 private:
  __device__ static T* buffer(unsigned k_tile) {
    return cuda::dynamic_shared<T>() + k_tile % Shape::kBuffers * kKTileValues;
  }
};

// A small dense layer's blocks also leave registers for those of the next kernels, which start early under
// PDL.
template <class Shape, class Gemm>
constexpr int kThreadsOfSm = Shape::kM <= 32 && !Gemm::kConvolution && !Shape::Copy::kInRegisters ? 768 : 512;

template <class Shape, class Gemm, class Epilogue>
__global__ void __launch_bounds__(Shape::kThreads, kThreadsOfSm<Shape, Gemm> / Shape::kThreads)
    tensor_gemm_kernel([[maybe_unused]] const __grid_constant__ Gemm gemm,
                       [[maybe_unused]] const __grid_constant__ Epilogue epilogue,
                       [[maybe_unused]] TileGrid grid) {
  if constexpr (Shape::Cores::kCompiled)
    TensorBlock<Shape, Gemm, Epilogue>::run(gemm, epilogue, grid.own_place<Shape>(gemm.k()));
}

}  // namespace nnladder::v4
