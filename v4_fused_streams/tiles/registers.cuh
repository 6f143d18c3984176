// Tiles in registers. A tile is made of pieces of 8 x 8 values. Of each piece, a thread holds one cell: the
// two neighbouring values in row lane / 4, from column 2 * (lane % 4) on.
#pragma once

#include "common/cuda/half.cuh"
#include "common/cuda/pack.cuh"
#include "v4_fused_streams/tiles/warp.cuh"

namespace nnladder::v4 {

using cuda::Bf16;
using cuda::Fp16;
using cuda::kIsFp16;
using cuda::load;
using cuda::Pack;
using cuda::same_bits;
using cuda::store;

using Word = std::uint32_t;  // a cell in BF16 or FP16
using Pair = Pack<float, 2>;
using Quad = Pack<float, 4>;

template <class T>
__device__ __forceinline__ Word to_word(const Pair& pair) {
  if constexpr (kIsFp16<T>)
    return same_bits<Word>(__floats2half2_rn(pair[0], pair[1]));
  else
    return same_bits<Word>(__floats2bfloat162_rn(pair[0], pair[1]));
}
template <class T>
__device__ __forceinline__ Pair to_pair(Word word) {
  if constexpr (kIsFp16<T>)
    return same_bits<Pack<Fp16, 2>>(word).as<float>();
  else
    return {__uint_as_float(word << 16U), __uint_as_float(word & 0xffff0000U)};
}

struct Place {
  int row;
  int column;
};

// Where this thread's cell begins in a piece, and whether it is the first of its row.
__device__ __forceinline__ int own_row() { return lane() / 4; }
__device__ __forceinline__ int own_column() { return lane() % 4 * 2; }
__device__ __forceinline__ bool leads_row() { return lane() % 4 == 0; }

template <class Cell, int kRows, int kColumns>
struct RegisterTile {
  static constexpr int kDown = kRows / 8;
  static constexpr int kAcross = kColumns / 8;
  static constexpr int kValues = 2 * kDown * kAcross;  // a thread

  Cell cells[kAcross][kDown];  // in the order of mma.sync's registers

  // A tile repeats beyond its edges. So one of 8 rows can stand for a row of biases under any other.
  __device__ __forceinline__ Cell& operator()(int down, int across) {
    return cells[across % kAcross][down % kDown];
  }
  __device__ __forceinline__ const Cell& operator()(int down, int across) const {
    return cells[across % kAcross][down % kDown];
  }

  // This thread's values one by one, if the cells are Pairs.
  __device__ __forceinline__ float& operator[](int i) { return (*this)(i / 2, i / 2 / kDown)[i % 2]; }
  __device__ __forceinline__ float operator[](int i) const { return (*this)(i / 2, i / 2 / kDown)[i % 2]; }
  __device__ __forceinline__ static Place place_of(int i) {
    return {i / 2 % kDown * 8 + own_row(), i / 2 / kDown * 8 + own_column() + i % 2};
  }

  // Calls visit(down, across) for each piece, row by row.
  template <class Visit>
  __device__ __forceinline__ static void for_each_piece(const Visit& visit) {
    unrolled<kDown * kAcross>([&](int i) { visit(i / kAcross, i % kAcross); });
  }

  template <int kOtherRows>
  __device__ __forceinline__ RegisterTile& operator+=(const RegisterTile<Cell, kOtherRows, kColumns>& other) {
    for_each_piece([&](int down, int across) { (*this)(down, across) += other(down, across); });
    return *this;
  }
  __device__ __forceinline__ RegisterTile operator*(float factor) const {
    RegisterTile product;
    unrolled<kValues>([&](int i) { product[i] = (*this)[i] * factor; });
    return product;
  }
};

// The tensor cores' operands, and their accumulators.
template <int kRows = 16, int kColumns = 16>
using Tile = RegisterTile<Word, kRows, kColumns>;
template <int kRows = 16, int kColumns = 16>
using Sums = RegisterTile<Pair, kRows, kColumns>;

// The tile whose cells are cell(down, across).
template <int kRows, int kColumns, class Make>
__device__ __forceinline__ auto tile_of(const Make& cell) {
  RegisterTile<std::decay_t<decltype(cell(0, 0))>, kRows, kColumns> tile;
  tile.for_each_piece([&](int down, int across) { tile(down, across) = cell(down, across); });
  return tile;
}

// Where each cell begins, in a matrix in which the tile lies at `corner`.
template <int kRows = 16, int kColumns = 16>
__device__ __forceinline__ auto places(Place corner = {}) {
  const Place own{corner.row + own_row(), corner.column + own_column()};
  return tile_of<kRows, kColumns>(
      [&](int down, int across) { return Place{own.row + 8 * down, own.column + 8 * across}; });
}

// Part (i, j) of a tile that is cut into smaller ones. A larger "part" is filled up with zeros.
template <int kRows, int kColumns, class Whole>
__device__ __forceinline__ auto part(const Whole& whole, int i = 0, int j = 0) {
  return tile_of<kRows, kColumns>([&](int down, int across) {
    const auto cell = whole(i * kRows / 8 + down, j * kColumns / 8 + across);
    return down < Whole::kDown && across < Whole::kAcross ? cell : decltype(cell){};
  });
}

// The first kRows rows of tile(0), tile(1) and so on, one below the other.
template <int kRows, class Make>
__device__ __forceinline__ Tile<kRows, 16> stacked(const Make& tile) {
  Tile<> tiles[ceil_div(kRows, 16)];
  unrolled<ceil_div(kRows, 16)>([&](int i) { tiles[i] = tile(i); });
  return tile_of<kRows, 16>([&](int down, int across) { return tiles[down / 2](down, across); });
}

// The tile of make(cell), or of make(cell, the other's cell).
template <class Cell, int kRows, int kColumns, class Make>
__device__ __forceinline__ auto map(const RegisterTile<Cell, kRows, kColumns>& tile, const Make& make) {
  return tile_of<kRows, kColumns>([&](int down, int across) { return make(tile(down, across)); });
}
template <class Cell, int kRows, int kColumns, class Other, class Make>
__device__ __forceinline__ auto map(const RegisterTile<Cell, kRows, kColumns>& tile, const Other& other,
                                    const Make& make) {
  return tile_of<kRows, kColumns>(
      [&](int down, int across) { return make(tile(down, across), other(down, across)); });
}

// Calls visit(place, cell) for this thread's cells.
template <class Cell, int kRows, int kColumns, class Visit>
__device__ __forceinline__ void for_each(const RegisterTile<Cell, kRows, kColumns>& tile, Place corner,
                                         const Visit& visit) {
  const auto all = places<kRows, kColumns>(corner);
  tile.for_each_piece([&](int down, int across) { visit(all(down, across), tile(down, across)); });
}

template <class T, int kRows, int kColumns>
__device__ __forceinline__ Tile<kRows, kColumns> rounded(const Sums<kRows, kColumns>& sums) {
  return map(sums, [](const Pair& pair) { return to_word<T>(pair); });
}

// wgmma's accumulators are the same, with 16 rows for each warp of the warpgroup.
template <int kCount>
__device__ __forceinline__ Sums<16, 2 * kCount> as_sums(const float (&accumulators)[kCount]) {
  Sums<16, 2 * kCount> sums;
  unrolled<kCount>([&](int i) { sums[i] = accumulators[i]; });
  return sums;
}

}  // namespace nnladder::v4
