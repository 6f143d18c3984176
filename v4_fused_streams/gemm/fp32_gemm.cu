// The FP32 product of v4.fused and v4.streams: v3.vectorized's register tiles, ending in an epilogue.
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/gemm/tile.cuh"

namespace nnladder::v4 {
namespace {

// A block owns kSide x kSide sums, as kParts x kParts squares; a thread owns 4 x 4 sums in each square.
// A small tile has threads to spare, which split each step of kDepth into kSlices.
template <int kSide, int kDepthOfStep, int kPartsPerSide>
struct Fp32Tile {
  static constexpr int kM = kSide;
  static constexpr int kN = kSide;
  static constexpr int kDepth = kDepthOfStep;
  static constexpr int kParts = kPartsPerSide;
  static constexpr int kThreads = 256;
  static constexpr int kSquare = kSide / kParts;
  static constexpr int kThreadsPerSide = kSquare / 4;
  static constexpr int kSlices = kThreads / (kThreadsPerSide * kThreadsPerSide);
  static constexpr int kPitch = kSide + 4;  // a step is [kDepth][kPitch] in shared memory, for either operand
  static constexpr int kStepFloats = kDepth * kPitch;
};
using Large = Fp32Tile<128, 8, 2>;
using Medium = Fp32Tile<64, 16, 1>;
using Small = Fp32Tile<32, 64, 1>;

// One operand's next step, on its way from global memory through registers to shared memory.
template <class Tile, class Operand, bool kAlong>
struct Staged {
  using Reader = TileReader<Operand, kAlong, Tile::kM, Tile::kDepth, Tile::kThreads>;
  Reader reader;
  Quad chunks[Reader::kRounds];

  __device__ Staged(const Operand& operand, int first) : reader(operand, first) {}

  __device__ void fetch(int first_k) {
    reader.read(first_k,
                [&](int round, const float* from) { chunks[round] = from ? load<4>(from) : Quad{}; });
  }

  __device__ void put(float* step) const {
#pragma unroll
    for (int round = 0; round < Reader::kRounds; ++round) {
      if constexpr (kAlong) {
#pragma unroll
        for (int j = 0; j < 4; ++j)
          step[(Reader::column() + j) * Tile::kPitch + Reader::row(round)] = chunks[round][j];
      } else {
        store(step + Reader::row(round) * Tile::kPitch + Reader::column(), chunks[round]);
      }
    }
  }
};

template <class Tile>
__device__ void multiply_step(const float* a, const float* b, Quad (&sums)[Tile::kParts * 4][Tile::kParts]) {
#pragma unroll
  for (int k = 0; k < Tile::kDepth / Tile::kSlices; ++k) {
    Quad a_values[Tile::kParts];
    Quad b_values[Tile::kParts];
#pragma unroll
    for (int part = 0; part < Tile::kParts; ++part) {
      a_values[part] = load<4>(a + k * Tile::kPitch + part * Tile::kSquare);
      b_values[part] = load<4>(b + k * Tile::kPitch + part * Tile::kSquare);
    }
#pragma unroll
    for (int i = 0; i < Tile::kParts * 4; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kParts * 4; ++j)
        sums[i][j / 4][j % 4] += a_values[i / 4][i % 4] * b_values[j / 4][j % 4];
    }
  }
}

template <class Tile, class Product, class Epilogue>
__global__ void __launch_bounds__(Tile::kThreads, 2)
    fp32_product_kernel(const __grid_constant__ Product product, const __grid_constant__ Epilogue epilogue,
                        int slice_depth) {
  using StagedA = Staged<Tile, typename Product::A, Product::kAAlong>;
  using Sums = SumTile<Tile::kSquare, Tile::kN, Tile::kSlices, Tile::kThreads, Epilogue>;
  using Biases = BiasSums<typename StagedA::Reader, Tile::kThreads>;
  constexpr bool kHasBiases = Product::kPass == Pass::kGradient;
  // Two steps of a and b while multiplying; afterwards the sums, one row of squares at a time.
  constexpr int kAfter = Sums::kFloats + (kHasBiases ? Biases::kFloats : 0);
  __shared__ __align__(16) float shared[4 * Tile::kStepFloats > kAfter ? 4 * Tile::kStepFloats : kAfter];

  const int first_row = blockIdx.x * Tile::kM;
  const int first_column = blockIdx.y * Tile::kN;
  const int first_k = blockIdx.z * slice_depth;
  const int end_k = min(first_k + slice_depth, product.k());
  // A warp covers 4 x 8 threads, so that its reads of a step span 64 and 128 bytes.
  constexpr int kWarpsAcross = Tile::kThreadsPerSide / 8;
  const int warp = threadIdx.x / cuda::kWarp % (Tile::kThreads / cuda::kWarp / Tile::kSlices);
  const int slice = threadIdx.x / (Tile::kThreads / Tile::kSlices);
  const int row = (warp / kWarpsAcross * 4 + cuda::lane_index() / 8) * 4;
  const int column = (warp % kWarpsAcross * 8 + cuda::lane_index() % 8) * 4;

  StagedA a(product.a, first_row);
  Staged<Tile, typename Product::B, Product::kBAlong> b(product.b, first_column);
  Biases biases;
  Quad sums[Tile::kParts * 4][Tile::kParts] = {};
  cuda::await_previous_kernel();

  a.fetch(first_k);
  b.fetch(first_k);
  for (int k = first_k, buffer = 0; k < end_k; k += Tile::kDepth, buffer ^= 1) {
    float* step = shared + buffer * 2 * Tile::kStepFloats;
    a.put(step);
    b.put(step + Tile::kStepFloats);
    if (kHasBiases && Biases::wanted()) {
      for (const Quad& chunk : a.chunks) biases.add(chunk);
    }
    __syncthreads();  // this step is complete, and the other buffer's readers are done
    a.fetch(k + Tile::kDepth);
    b.fetch(k + Tile::kDepth);
    step += slice * (Tile::kDepth / Tile::kSlices) * Tile::kPitch;
    multiply_step<Tile>(step + row, step + Tile::kStepFloats + column, sums);
  }

#pragma unroll
  for (int part = 0; part < Tile::kParts; ++part) {
    const Sums tile(epilogue, first_row + part * Tile::kSquare, first_column, product.m(), product.n());
    __syncthreads();  // nobody still reads what `shared` held
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kParts; ++j) {
        store(shared + Sums::index(slice, row + i, column + j * Tile::kSquare), sums[part * 4 + i][j]);
      }
    }
    if constexpr (kHasBiases) {
      if (part == 0 && Biases::wanted()) biases.publish(shared + Sums::kFloats);
    }
    __syncthreads();  // all sums are written
    tile.finish(shared);
  }
  if constexpr (kHasBiases) {
    if (Biases::wanted()) Biases::finish(shared + Sums::kFloats, epilogue, first_row, product.m());
  }
}

struct Fp32Backend {
  int multiprocessors;

  template <class Product, class Epilogue>
  void multiply(const Work& work, const Product& product, const Epilogue& epilogue, const Lane& lane) const {
    const auto with = [&]<class Tile>(Tile) {
      launch_tiles<Tile>(work, fp32_product_kernel<Tile, Product, Epilogue>, 0, product, epilogue,
                         multiprocessors, lane);
    };
    if (suits<Large>(product, multiprocessors)) return with(Large{});
    if (suits<Medium>(product, multiprocessors)) return with(Medium{});
    with(Small{});
  }
};

}  // namespace

std::unique_ptr<Products<float>> fp32_products(const ProductSetup<float>& setup) {
  return std::make_unique<ProductsOn<float, Fp32Backend>>(setup.parameters,
                                                          Fp32Backend{setup.device.multiprocessors});
}

}  // namespace nnladder::v4
