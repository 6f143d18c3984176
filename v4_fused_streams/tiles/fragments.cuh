// The operands of mma.sync as typed values. A fragment is a matrix that is spread over a warp's registers, in
// 8x8 pieces. Of each piece, a lane holds row g = lane / 4, columns 2t and 2t + 1, where t = lane % 4.
#pragma once

#include "common/cuda/ptx/shared_memory.cuh"
#include "common/cuda/tensor_cores.cuh"
#include "common/cuda/warp.cuh"
#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

using Word = std::uint32_t;  // a lane's two values of an 8x8 piece, in BF16 or FP16
using Pair = cuda::Pack<float, 2>;

template <class T>
constexpr Word kPairOfOnes = kIsFp16<T> ? 0x3c003c00 : 0x3f803f80;

__device__ inline int lane_g() { return cuda::lane_index() / 4; }
__device__ inline int lane_t() { return cuda::lane_index() % 4; }

// Through a shuffle, which tells the compiler that branches on it do not split a warp.
__device__ inline int uniform_warp_index() {
  return __shfl_sync(cuda::kAllLanes, static_cast<int>(threadIdx.x / cuda::kWarp), 0);
}

template <class T>
__device__ Word to_word(const Pair& pair) {
  if constexpr (kIsFp16<T>)
    return cuda::same_bits<Word>(__floats2half2_rn(pair[0], pair[1]));
  else
    return cuda::same_bits<Word>(__floats2bfloat162_rn(pair[0], pair[1]));
}
template <class T>
__device__ Pair to_pair(Word word) {
  if constexpr (kIsFp16<T>)
    return cuda::same_bits<cuda::Pack<Fp16, 2>>(word).as<float>();
  else
    return {__uint_as_float(word << 16U), __uint_as_float(word & 0xffff0000U)};
}

// 16 x 8, in words.
struct alignas(8) PackedTile {
  Word upper;  // rows 0 to 7
  Word lower;
};

// 16 x 8, in FP32. `half` is 0 for the upper rows and 1 for the lower.
struct alignas(16) Accumulator {
  float values[4];

  __device__ Pair row(int half) const { return {values[2 * half], values[2 * half + 1]}; }  // g + 8 * half
  __device__ Pair column(int j) const { return {values[j], values[2 + j]}; }                // 2t + j
  template <class T>
  __device__ PackedTile packed() const {
    return {to_word<T>(row(0)), to_word<T>(row(1))};
  }

  __device__ Accumulator& operator+=(const Accumulator& other) {
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] += other.values[i];
    return *this;
  }
};

// m x k = 16 x 16.
struct FragmentA {
  PackedTile left;
  PackedTile right;

  __device__ PackedTile& side(int i) { return i == 0 ? left : right; }
  __device__ const PackedTile& side(int i) const { return i == 0 ? left : right; }
  // With each piece already transposed, this transposes the whole.
  __device__ FragmentA with_corners_swapped() const {
    return {{left.upper, right.upper}, {left.lower, right.lower}};
  }
};

// n x k = 8 x 16.
struct FragmentB {
  Word left;
  Word right;
};

// n x k = 16 x 16, which one ldmatrix loads.
struct FragmentBPair {
  FragmentB halves[2];

  __device__ const FragmentB& operator[](int i) const { return halves[i]; }
};

// c += a * b^T
template <class T, class Mma = cuda::WholeMma<T>>
__device__ void mma(Accumulator& c, const FragmentA& a, const FragmentB& b) {
  const Word words[4] = {a.left.upper, a.left.lower, a.right.upper, a.right.lower};
  Mma::add(c.values, words, b.left, b.right);
}

// Each load takes four 8x8 pieces from shared memory. Lane l gives the address of row l % 8 of piece l / 8.
using RowAddress = std::uint32_t;

// In the order upper left, lower left, upper right, lower right; each transposed, if asked.
template <bool kTransposeEach>
__device__ FragmentA load_pieces(RowAddress row) {
  Word words[4];
  cuda::ldmatrix<kTransposeEach>(words, row);
  return {{words[0], words[1]}, {words[2], words[3]}};
}

// Pieces 0 and 1 alone, at half the cost.
template <bool kTransposeEach>
__device__ FragmentB load_two_pieces(RowAddress row) {
  Word words[2];
  cuda::ldmatrix<kTransposeEach>(words, row);
  return {words[0], words[1]};
}

// Stored as [m][k], or as [k][m].
__device__ inline FragmentA load_a(RowAddress row) { return load_pieces<false>(row); }
__device__ inline FragmentA load_a_transposed(RowAddress row) {
  return load_pieces<true>(row).with_corners_swapped();
}

__device__ inline FragmentBPair as_b_pair(const FragmentA& pieces) {
  return {{{pieces.left.upper, pieces.left.lower}, {pieces.right.upper, pieces.right.lower}}};
}

// Pieces 0 and 1 make the first half. They are stored as [n][k], or as [k][n].
__device__ inline FragmentBPair load_b(RowAddress row) { return as_b_pair(load_pieces<false>(row)); }
__device__ inline FragmentBPair load_b_transposed(RowAddress row) {
  return as_b_pair(load_pieces<true>(row));
}

// The matrix that load_b would load, with n and k exchanged.
__device__ inline FragmentBPair load_b_exchanged(RowAddress row) { return as_b_pair(load_a_transposed(row)); }

}  // namespace nnladder::v4
