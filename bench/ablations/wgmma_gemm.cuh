// hopper_gemm.cu without TMA: the warps that multiply also copy, with cp.async, as in tensor_gemm.cuh.
#pragma once

#include "common/cuda/ptx/cp_async.cuh"
#include "common/cuda/ptx/tma.cuh"
#include "common/cuda/ptx/wgmma.cuh"
#include "v4_fused_streams/gemm/block_tile.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"

namespace nnladder::bench {

struct WgmmaTile {
  static constexpr int kM = 128;
  static constexpr int kN = 256;
  static constexpr int kDepth = 64;
  static constexpr int kThreads = 2 * cuda::kWarpgroup;
  static constexpr int kStages = 4;
  static constexpr int kBoxValues = 64 * 64;
  static constexpr int kKTileValues = (kM + kN) * kDepth;
  static constexpr int kSharedBytes = kStages * kKTileValues * sizeof(v4::Bf16);
};

// Where TMA would have put this thread's chunk: in panels of 64 columns, with a row's chunks swizzled.
template <class Reader>
__device__ v4::Bf16* swizzled_chunk(v4::Bf16* k_tile, int round) {
  const int row = Reader::row(round);
  const int chunk = Reader::column() / 8;
  return k_tile + (chunk / 8 * Reader::kRows + row) * 64 + (chunk ^ row) % 8 * 8;
}

template <class Gemm, class Epilogue>
__global__ void __launch_bounds__(WgmmaTile::kThreads, 1)
    wgmma_gemm_kernel([[maybe_unused]] const __grid_constant__ Gemm gemm,
                      [[maybe_unused]] const __grid_constant__ Epilogue epilogue) {
#if NNL_HAS_WGMMA
  using Tile = WgmmaTile;
  using v4::Bf16;
  using A = v4::TileReader<typename Gemm::A, Gemm::kAAlong, Tile::kM, Tile::kDepth, Tile::kThreads>;
  using B = v4::TileReader<typename Gemm::B, Gemm::kBAlong, Tile::kN, Tile::kDepth, Tile::kThreads>;
  using Accumulators = v4::AccumulatorTile<Tile::kM, Tile::kN, 1, Tile::kThreads, Epilogue>;
  using Biases = v4::BiasGradient<A, Tile::kThreads>;
  const int first_row = blockIdx.x * Tile::kM;
  const int first_column = blockIdx.y * Tile::kN;
  const int k_tiles = ceil_div(gemm.k(), Tile::kDepth);
  const bool with_biases = Gemm::kPass == v4::Pass::kGradient && Biases::wanted(first_column);
  A a(gemm.a, first_row);
  B b(gemm.b, first_column);
  const auto a_of = [](unsigned k_tile) {
    return cuda::dynamic_shared<Bf16>() + k_tile % Tile::kStages * Tile::kKTileValues;
  };
  const auto b_of = [&](unsigned k_tile) { return a_of(k_tile) + Tile::kM * Tile::kDepth; };
  const auto start_copies = [&](int k_tile) {
    if (k_tile < k_tiles) {
      a.read(k_tile * Tile::kDepth, [&](int round, const Bf16* from) {
        cuda::cp_async<false>(swizzled_chunk<A>(a_of(k_tile), round), from);
      });
      b.read(k_tile * Tile::kDepth, [&](int round, const Bf16* from) {
        cuda::cp_async<false>(swizzled_chunk<B>(b_of(k_tile), round), from);
      });
    }
    cuda::cp_async_commit();
  };
  const auto describe = [](const Bf16* box, bool along, int k) {
    return cuda::wgmma_descriptor(box + k * (along ? 1 : 64), along ? 16 : Tile::kBoxValues * sizeof(Bf16));
  };

  // Of the four stages, two are on their way, and two may be being multiplied.
  float accumulators[Tile::kN / 2] = {};
  Biases biases;
  start_copies(0);
  start_copies(1);
  cuda::hold_until_here(accumulators);
  int k_tile = 0;
  do {
    cuda::cp_async_wait<1>();
    cuda::fence_proxy_async_shared();
    __syncthreads();  // this K-tile has arrived, and everyone is done with the one before the last
    cuda::wgmma_fence();
#pragma unroll
    for (int k = 0; k < Tile::kDepth; k += 16) {
      cuda::wgmma<Bf16, !Gemm::kAAlong, !Gemm::kBAlong>(
          accumulators,
          describe(a_of(k_tile) + threadIdx.x / cuda::kWarpgroup * Tile::kBoxValues, Gemm::kAAlong, k),
          describe(b_of(k_tile), Gemm::kBAlong, k));
    }
    cuda::wgmma_commit();
    start_copies(k_tile + 2);
    if (with_biases) {
#pragma unroll
      for (int round = 0; round < A::kRounds; ++round)
        biases.add(cuda::load<8>(swizzled_chunk<A>(a_of(k_tile), round)));
    }
    cuda::wgmma_wait<1>();
  } while (++k_tile < k_tiles);
  cuda::wgmma_wait<0>();
  cuda::hold_until_here(accumulators);

  float* shared = cuda::dynamic_shared<float>();
  const int lane = cuda::lane_index();
  float* corner = shared + Accumulators::index(0, threadIdx.x / cuda::kWarp * 16 + lane / 4, lane % 4 * 2);
  __syncthreads();  // nobody still reads the pipeline
#pragma unroll
  for (int pair = 0; pair < Tile::kN / 4; ++pair) {
    cuda::store(corner + Accumulators::index(0, pair % 2 * 8, pair / 2 * 8),
                cuda::Pack<float, 2>{accumulators[2 * pair], accumulators[2 * pair + 1]});
  }
  if (with_biases) biases.publish(shared + Accumulators::kFloats);
  __syncthreads();  // all accumulators are written
  if constexpr (Gemm::kPass == v4::Pass::kGradient) {
    if (with_biases) Biases::finish(shared + Accumulators::kFloats, epilogue, first_row, gemm.m());
  }
  Accumulators(epilogue, first_row, first_column, gemm.m(), gemm.n()).finish_large(shared);
#endif
}

}  // namespace nnladder::bench
