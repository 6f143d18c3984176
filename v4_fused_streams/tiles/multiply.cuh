// The tensor cores' work on tiles.
#pragma once

#include "common/cuda/tensor_cores.cuh"
#include "v4_fused_streams/tiles/memory.cuh"

namespace nnladder::v4 {

// sums += a * b^T. In TF32 a cell is one value, so the same tiles hold half as much of k.
template <class Cores, int kM, int kN, int kK>
__device__ __forceinline__ void add_product(Sums<kM, kN>& sums, const Tile<kM, kK>& a,
                                            const Tile<kN, kK>& b) {
  unrolled<kK / 16 * (kN / 8) * (kM / 16)>([&](int i) {
    const int m = i % (kM / 16) * 2;
    const int n = i / (kM / 16) % (kN / 8);
    const int k = i / (kM / 16) / (kN / 8) * 2;
    float c[4] = {sums(m, n)[0], sums(m, n)[1], sums(m + 1, n)[0], sums(m + 1, n)[1]};
    Cores::Mma::add(c, {a(m, k), a(m + 1, k), a(m, k + 1), a(m + 1, k + 1)}, b(n, k), b(n, k + 1));
    sums(m, n) = {c[0], c[1]};
    sums(m + 1, n) = {c[2], c[3]};
  });
}

// The same for kRuns runs of both, `stride` apart, which are on their way together. between() is called when
// those of b have been asked for.
template <class Cores, int kRuns, class Between>
__device__ __forceinline__ void add_runs(Sums<>& sums, const GlobalRows& a, const GlobalRows& b, int k,
                                         int stride, const Between& between) {
  GlobalRows::Run of_a[kRuns];
  GlobalRows::Run of_b[kRuns];
  unrolled<kRuns>([&](int run) { of_b[run] = b.load(k + run * stride); });
  between();
  unrolled<kRuns>([&](int run) { of_a[run] = a.load(k + run * stride); });
  unrolled<kRuns>([&](int run) { add_product<Cores>(sums, of_a[run], of_b[run]); });
}

template <int kRows, int kColumns>
__device__ __forceinline__ Tile<kColumns, kRows> transposed(const Tile<kRows, kColumns>& tile) {
  return tile_of<kColumns, kRows>([&](int down, int across) { return cuda::movmatrix(tile(across, down)); });
}

template <class T>
constexpr Word kPairOfOnes = kIsFp16<T> ? 0x3c003c00 : 0x3f803f80;

// A sum over rows is a product with ones.
template <class T>
__device__ __forceinline__ Tile<> ones() {
  return tile_of<16, 16>([](int, int) { return kPairOfOnes<T>; });
}

// Adds the tile's left half and its right. Unpacking the cells and adding them would take 16 instructions; a
// product with two identity matrices takes one.
template <class Cores, class T = Cores::Value>
__device__ __forceinline__ void add_halves(Sums<16, 8>& sums, const Tile<>& tile) {
  const Word one = (kPairOfOnes<T> & 0xffffU) << (own_row() % 2 * 16);
  const Word identity = own_row() / 2 == own_column() / 2 ? one : 0;
  add_product<Cores>(sums, tile, Tile<8, 16>{{{identity}, {identity}}});
}

}  // namespace nnladder::v4
