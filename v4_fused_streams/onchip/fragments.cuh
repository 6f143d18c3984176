// Tensor-core fragments as values. cuda::mma_bf16 has their layouts; g is lane / 4 and t is lane % 4.
#pragma once

#include "common/cuda/ptx/mma.cuh"
#include "common/cuda/ptx/shared_memory.cuh"
#include "common/cuda/warp.cuh"
#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

using Word = std::uint32_t;  // two BF16 values

__device__ inline int lane_g() { return cuda::lane_index() / 4; }
__device__ inline int lane_t() { return cuda::lane_index() % 4; }

// Through a shuffle, which tells the compiler that branches on it do not split a warp.
__device__ inline int uniform_warp_index() {
  return __shfl_sync(cuda::kAllLanes, static_cast<int>(threadIdx.x / cuda::kWarp), 0);
}

__device__ inline Word pack_pair(float low, float high) {
  return cuda::same_bits<Word>(__floats2bfloat162_rn(low, high));
}
__device__ inline float low_of(Word word) { return __uint_as_float(word << 16U); }
__device__ inline float high_of(Word word) { return __uint_as_float(word & 0xffff0000U); }

constexpr Word kPairOfOnes = 0x3f803f80;

// Four 8x8 matrices.
struct Matrices {
  Word words[4];

  __device__ Word operator[](int i) const { return words[i]; }
};

// `row` is the shared address of this lane's row of the 32.
template <bool kTranspose = false>
__device__ Matrices ldmatrix(std::uint32_t row) {
  Matrices matrices;
  cuda::ldmatrix<kTranspose>(matrices.words, row);
  return matrices;
}

// sums[16][8] += a[16][16] * b[8][16]^T
__device__ inline void multiply_add(Quad& sums, const Matrices& a, Word b0, Word b1) {
  cuda::mma_bf16(sums.values, a.words, b0, b1);
}

}  // namespace nnladder::v4
