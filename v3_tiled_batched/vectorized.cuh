// v3.vectorized
// Bottleneck: shared memory. The tiled kernel makes two loads from it for every multiply-add.
// Remedy:     a thread keeps an 8 x 8 tile of accumulators in registers: four 16-byte loads feed 64
// multiply-adds.
//             Every other kernel moves 16 bytes at a time too, and the loss reduces across a warp.
// Benchmark:  epoch/mlp-wide:2048/v3.vectorized
#pragma once

#include "common/cuda/pack.cuh"
#include "v3_tiled_batched/operands.cuh"

namespace nnladder::v3 {

// A block owns kSide x kSide accumulators, as kParts x kParts squares; a thread owns 4 x 4 accumulators in
// each square. Shared memory holds kDepth values of k at a time, as [k][m or n].
template <int kSideOfTile, int kDepthOfKTile, int kPartsPerSide>
struct RegisterTile {
  static constexpr int kSide = kSideOfTile;
  static constexpr int kDepth = kDepthOfKTile;
  static constexpr int kParts = kPartsPerSide;
  static constexpr int kSquare = kSide / kParts;
  static constexpr int kThreads = (kSquare / 4) * (kSquare / 4);
  static constexpr int kPitch = kSide + 4;  // the padding of v3.padded, in whole 16-byte accesses
  static_assert(kSplitMultiple % kDepth == 0);
};

// One operand's next K-tile, in registers: it is fetched while the current K-tile is being multiplied.
template <class Tile, class T, class Operand>
class NextKTile {
 public:
  __device__ void fetch(const Operand& operand, int first, int first_k) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const T* from = operand.find(first + i_of(round), first_k + k_of(round));
      quads_[round] = from != nullptr ? cuda::load<4>(from) : cuda::Pack<T, 4>{};
    }
  }

  __device__ void put(T (&tile)[Tile::kDepth][Tile::kPitch]) const {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if constexpr (Operand::kAlongK) {
#pragma unroll
        for (int j = 0; j < 4; ++j) tile[k_of(round) + j][i_of(round)] = quads_[round][j];
      } else {
        cuda::store(&tile[k_of(round)][i_of(round)], quads_[round]);
      }
    }
  }

 private:
  static constexpr int kRounds = Tile::kSide * Tile::kDepth / 4 / Tile::kThreads;
  static constexpr int kRun = Operand::kAlongK ? Tile::kDepth : Tile::kSide;  // contiguous in global memory

  __device__ static int run_of(int round) { return (round * Tile::kThreads + threadIdx.x) * 4 / kRun; }
  __device__ static int place_in_run() { return threadIdx.x * 4 % kRun; }
  __device__ static int i_of(int round) { return Operand::kAlongK ? run_of(round) : place_in_run(); }
  __device__ static int k_of(int round) { return Operand::kAlongK ? place_in_run() : run_of(round); }

  cuda::Pack<T, 4> quads_[kRounds];
};

template <class Tile, class T, class A, class B>
__global__ void __launch_bounds__(Tile::kThreads, sizeof(T) == 4 ? 2 : 1)
    vectorized_gemm(A a, B b, Result<T> result) {
  using Quad = cuda::Pack<T, 4>;
  __shared__ __align__(16) T a_tiles[2][Tile::kDepth][Tile::kPitch];
  __shared__ __align__(16) T b_tiles[2][Tile::kDepth][Tile::kPitch];
  const int first_row = blockIdx.x * Tile::kSide;
  const int first_column = result.first_column + blockIdx.y * Tile::kSide;
  // A warp covers 4 x 8 threads, so that its reads of a tile span 64 and 128 bytes.
  constexpr int kWarpsAcross = Tile::kSquare / 32;
  const int warp = threadIdx.x / cuda::kWarp;
  const int row = warp / kWarpsAcross * 16 + threadIdx.x % cuda::kWarp / 8 * 4;
  const int column = warp % kWarpsAcross * 32 + threadIdx.x % 8 * 4;

  Quad accumulators[Tile::kParts * 4][Tile::kParts] = {};
  NextKTile<Tile, T, A> next_a;
  NextKTile<Tile, T, B> next_b;
  next_a.fetch(a, first_row, result.first_k());
  next_b.fetch(b, first_column, result.first_k());
  for (int first_k = result.first_k(), end = result.end_k(), now = 0; first_k < end;
       first_k += Tile::kDepth, now ^= 1) {
    next_a.put(a_tiles[now]);
    next_b.put(b_tiles[now]);
    __syncthreads();  // these tiles are complete, and nobody still reads the other pair
    next_a.fetch(a, first_row, first_k + Tile::kDepth);
    next_b.fetch(b, first_column, first_k + Tile::kDepth);
#pragma unroll
    for (int k = 0; k < Tile::kDepth; ++k) {
      Quad left[Tile::kParts];
      Quad right[Tile::kParts];
#pragma unroll
      for (int part = 0; part < Tile::kParts; ++part) {
        left[part] = cuda::load<4>(&a_tiles[now][k][row + part * Tile::kSquare]);
        right[part] = cuda::load<4>(&b_tiles[now][k][column + part * Tile::kSquare]);
      }
#pragma unroll
      for (int i = 0; i < Tile::kParts * 4; ++i) {
#pragma unroll
        for (int j = 0; j < Tile::kParts * 4; ++j)
          accumulators[i][j / 4][j % 4] += left[i / 4][i % 4] * right[j / 4][j % 4];
      }
    }
  }

#pragma unroll
  for (int i = 0; i < Tile::kParts * 4; ++i) {
#pragma unroll
    for (int part = 0; part < Tile::kParts; ++part) {
      const int m = first_row + row + i / 4 * Tile::kSquare + i % 4;
      const int n = first_column + column + part * Tile::kSquare;
      if (m < result.m && n < result.n) cuda::store(result.at(m, n), accumulators[i][part]);
    }
  }
}

struct Vectorized {
  static constexpr bool kKeepsTransposed = true;
  static constexpr int kWidth = 4;

  template <class T, class A, class B>
  static void multiply(const Work& work, const A& a, const B& b, const Result<T>& result, int sm_count,
                       cudaStream_t stream) {
    const auto grid_for = [&](int side) {
      return dim3(ceil_div(result.m, side), ceil_div(result.columns(), side), result.splits);
    };
    const auto with = [&]<class Tile>(Tile) {
      cuda::launch(work, vectorized_gemm<Tile, T, A, B>, {grid_for(Tile::kSide), Tile::kThreads, stream}, a,
                   b, result);
    };
    // The large tile is the efficient one, if it is mostly used and there are enough for the card.
    const dim3 large = grid_for(128);
    const bool suits = result.m > 64 && result.n > 64 && 2.0 * large.x * large.y * large.z >= sm_count;
    suits ? with(RegisterTile<128, 8, 2>{}) : with(RegisterTile<32, 32, 1>{});
  }
};

}  // namespace nnladder::v3
