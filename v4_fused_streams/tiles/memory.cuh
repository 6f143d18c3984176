// Tiles to and from memory, without ldmatrix.
#pragma once

#include "v4_fused_streams/tiles/registers.cuh"

namespace nnladder::v4 {

// Eight rows of an ordinary matrix. Each thread names the start of its own_row(), so the rows may lie
// anywhere. If all name the same, that is a row of biases.
template <class Cell, int kColumns>
__device__ __forceinline__ RegisterTile<Cell, 8, kColumns> load_rows(const void* row) {
  const Cell* own = static_cast<const Cell*>(row) + lane() % 4;
  return tile_of<8, kColumns>([&](int /*down*/, int across) { return own[4 * across]; });
}
template <class Cell, int kColumns>
__device__ __forceinline__ void store_rows(void* row, const RegisterTile<Cell, 8, kColumns>& rows) {
  Cell* own = static_cast<Cell*>(row) + lane() % 4;
  unrolled<kColumns / 8>([&](int across) { own[4 * across] = rows(0, across); });
}

template <int kRows, int kColumns>
__device__ __forceinline__ void store_matrix(float* corner, int pitch, const Sums<kRows, kColumns>& sums) {
  float* own = corner + own_row() * pitch;
  unrolled<kRows / 8>([&](int i) { store_rows(own + 8 * i * pitch, part<8, kColumns>(sums, i)); });
}

// Value by value, at offset_of(Place). Where that is negative, a load gives zero and a store does nothing.
template <int kRows, int kColumns, class OffsetOf>
__device__ __forceinline__ void gather(Sums<kRows, kColumns>& sums, const float* all,
                                       const OffsetOf& offset_of) {
  unrolled<Sums<kRows, kColumns>::kValues>([&](int i) {
    const int offset = offset_of(sums.place_of(i));
    sums[i] = offset >= 0 ? all[offset] : 0.0F;
  });
}
template <int kRows, int kColumns, class OffsetOf>
__device__ __forceinline__ void scatter(const Sums<kRows, kColumns>& sums, float* all,
                                        const OffsetOf& offset_of) {
  unrolled<Sums<kRows, kColumns>::kValues>([&](int i) {
    if (const int offset = offset_of(sums.place_of(i)); offset >= 0) all[offset] = sums[i];
  });
}

// A tile that keeps its layout in memory, so that each thread moves its own cells, 16 bytes at a time and
// without a bank conflict. A single piece lies row by row, as ldmatrix wants it.
template <class Whole>
class Stored {
  static constexpr int kTogether = sizeof(Whole) < 16 ? sizeof(Whole) / 4 : 4;
  static constexpr int kParts = sizeof(Whole) / 4 / kTogether;

 public:
  using Part = Pack<Word, kTogether>;

  __device__ __forceinline__ Whole load() const {
    Part own[kParts];
    unrolled<kParts>([&](int i) { own[i] = parts_[i][lane()]; });
    return same_bits<Whole>(own);
  }
  __device__ __forceinline__ void store(const Whole& tile) {
    const auto own = same_bits<Pack<Part, kParts>>(tile);
    unrolled<kParts>([&](int i) { parts_[i][lane()] = own[i]; });
  }

  // For other instructions, where a thread has one part: its own, or that of the warp's thread i.
  __device__ __forceinline__ Part* own() { return &parts_[0][lane()]; }
  __device__ __forceinline__ static Part* of_thread(Part* own, int i) { return own + (i - lane()); }

  // Any one value.
  template <class T>
  __device__ __forceinline__ T& at(Place place) {
    constexpr int kInPart = sizeof(Part) / sizeof(T);
    const unsigned row = place.row;
    const unsigned column = place.column;
    const unsigned i = (column / 8 * Whole::kDown + row / 8) * 2 + column % 2;
    return reinterpret_cast<T*>(&parts_[i / kInPart][row % 8 * 4 + column % 8 / 2])[i % kInPart];
  }

 private:
  Part parts_[kParts][cuda::kWarp];
};

// 16 rows of a matrix of 16-bit values in global memory, for an operand that is used once. They come straight
// into registers, and a thread loads eight neighbours in each of its rows. That puts k in another order than
// mma.sync counts it, but in the same one for both operands.
class GlobalRows {
 public:
  using Run = Tile<16, 32>;

  // Rows beyond the matrix repeat its last. Columns from `end` on are zeros.
  __device__ __forceinline__ GlobalRows(const void* matrix, int rows, int columns, Place corner, int end)
      : left_(end - corner.column - own_first()) {
    unrolled<2>([&](int i) {
      const int row = min(corner.row + 8 * i + own_row(), rows - 1);
      own_[i] = static_cast<const Word*>(matrix) + (row * columns + corner.column + own_first()) / 2U;
    });
  }

  // The first of this thread's eight columns in a run.
  __device__ __forceinline__ static int own_first() { return lane() % 4 * 8; }

  // The run that begins k columns beyond the corner.
  __device__ __forceinline__ Run load(int k) const {
    using Rows = Pack<Pack<Word, 4>, 2>;
    const Rows rows =
        k < left_ ? Rows{cuda::load<4>(own_[0] + k / 2), cuda::load<4>(own_[1] + k / 2)} : Rows{};
    return tile_of<16, 32>([&](int down, int across) { return rows[down][across]; });
  }

 private:
  int left_;
  const Word* own_[2];
};

// An epilogue takes four neighbouring values. So two threads swap a cell in each row: the even one ends with
// all of their left piece, and the odd one with the right.
__device__ __forceinline__ RegisterTile<Quad, 16, 8> in_quads(const Sums<>& sums) {
  const bool is_even = lane() % 2 == 0;
  return map(part<16, 8>(sums), part<16, 8>(sums, 0, 1), [&](const Pair& left, const Pair& right) {
    Pair taken = is_even ? right : left;
    unrolled<2>([&](int j) { taken[j] = __shfl_xor_sync(cuda::kAllLanes, taken[j], 1); });
    return is_even ? Quad{left[0], left[1], taken[0], taken[1]}
                   : Quad{taken[0], taken[1], right[0], right[1]};
  });
}
// Where those begin in their rows.
__device__ __forceinline__ int own_quad_column() { return lane() % 2 * 8 + lane() / 2 % 2 * 4; }

}  // namespace nnladder::v4
