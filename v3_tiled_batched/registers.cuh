// v3.registers
// Bottleneck: shared memory. The tiled kernel makes two loads from it for every multiply-add.
// Remedy:     a thread keeps an 8 x 8 tile of accumulators in registers, so 16 loads feed 64 multiply-adds.
// Benchmark:  epoch/mlp-wide:2048/v3.registers
#pragma once

#include "v3_tiled_batched/operands.cuh"

namespace nnladder::v3 {

// A block owns kSide x kSide accumulators, and a thread kEach x kEach of them. Shared memory holds kDepth
// values of k at a time, as [k][m or n].
template <int kSideOfTile, int kDepthOfKTile, int kSideOfThread>
struct RegisterTile {
  static constexpr int kSide = kSideOfTile;
  static constexpr int kDepth = kDepthOfKTile;
  static constexpr int kEach = kSideOfThread;
  static constexpr int kAcross = kSide / kEach;  // threads
  static constexpr int kThreads = kAcross * kAcross;
  static_assert(kSplitMultiple % kDepth == 0);
};

// Calls use(tile, launch). The large tile is the efficient one, if it is mostly used and there are enough for
// the card.
template <class T, class Use>
void with_register_tile(const Result<T>& result, int sm_count, cudaStream_t stream, const Use& use) {
  const auto grid_for = [&](int side) {
    return dim3(ceil_div(result.m, side), ceil_div(result.columns(), side), result.splits);
  };
  const auto with = [&]<class Tile>(Tile tile) {
    use(tile, cuda::Launch{grid_for(Tile::kSide), Tile::kThreads, stream});
  };
  const dim3 large = grid_for(128);
  const bool suits = result.m > 64 && result.n > 64 && 2.0 * large.x * large.y * large.z >= sm_count;
  suits ? with(RegisterTile<128, 8, 8>{}) : with(RegisterTile<32, 32, 4>{});
}

// The lanes follow the operand through global memory, whichever way it lies.
template <class Tile, class T, int kPitch, class Operand>
__device__ void copy_k_tile(const Operand& operand, int first, int first_k, T (&tile)[Tile::kDepth][kPitch]) {
#pragma unroll
  for (int round = 0; round < Tile::kSide * Tile::kDepth / Tile::kThreads; ++round) {
    const int element = round * Tile::kThreads + threadIdx.x;
    const int i = Operand::kAlongK ? element / Tile::kDepth : element % Tile::kSide;
    const int k = Operand::kAlongK ? element % Tile::kDepth : element / Tile::kSide;
    tile[k][i] = value_or_zero(operand.find(first + i, first_k + k));
  }
}

// A thread's rows and columns are kAcross apart, so that neighbouring lanes use neighbouring banks.
template <class Tile, class T, class A, class B>
__global__ void __launch_bounds__(Tile::kThreads, sizeof(T) == 4 ? 2 : 1)
    register_gemm(A a, B b, Result<T> result) {
  constexpr int kPitch = Tile::kSide + cuda::kWarp / Tile::kDepth;  // padded for a copy that runs along k
  __shared__ T a_tile[Tile::kDepth][kPitch];
  __shared__ T b_tile[Tile::kDepth][kPitch];
  const int first_row = blockIdx.x * Tile::kSide;
  const int first_column = result.first_column + blockIdx.y * Tile::kSide;
  const int row = threadIdx.x / Tile::kAcross;
  const int column = threadIdx.x % Tile::kAcross;

  T accumulators[Tile::kEach][Tile::kEach] = {};
  for (int first_k = result.first_k(), end = result.end_k(); first_k < end; first_k += Tile::kDepth) {
    copy_k_tile<Tile>(a, first_row, first_k, a_tile);
    copy_k_tile<Tile>(b, first_column, first_k, b_tile);
    __syncthreads();  // both tiles are complete
#pragma unroll
    for (int k = 0; k < Tile::kDepth; ++k) {
      T left[Tile::kEach];
      T right[Tile::kEach];
#pragma unroll
      for (int i = 0; i < Tile::kEach; ++i) {
        left[i] = a_tile[k][row + i * Tile::kAcross];
        right[i] = b_tile[k][column + i * Tile::kAcross];
      }
#pragma unroll
      for (int i = 0; i < Tile::kEach; ++i) {
#pragma unroll
        for (int j = 0; j < Tile::kEach; ++j) accumulators[i][j] += left[i] * right[j];
      }
    }
    __syncthreads();  // nobody still reads them
  }

#pragma unroll
  for (int i = 0; i < Tile::kEach; ++i) {
#pragma unroll
    for (int j = 0; j < Tile::kEach; ++j) {
      const int m = first_row + row + i * Tile::kAcross;
      const int n = first_column + column + j * Tile::kAcross;
      if (m < result.m && n < result.n) *result.at(m, n) = accumulators[i][j];
    }
  }
}

struct Registers {
  static constexpr bool kKeepsTransposed = true;
  static constexpr int kWidth = 1;

  template <class T, class A, class B>
  static void multiply(const Work& work, const A& a, const B& b, const Result<T>& result, int sm_count,
                       cudaStream_t stream) {
    with_register_tile(result, sm_count, stream, [&]<class Tile>(Tile, const cuda::Launch& shape) {
      cuda::launch(work, register_gemm<Tile, T, A, B>, shape, a, b, result);
    });
  }
};

}  // namespace nnladder::v3
