// Operands in shared memory. ldmatrix loads four pieces at once, and takes an address for each of their rows
// of 16 bytes, a chunk. So a tile's chunks may lie anywhere: each thread points at one.
#pragma once

#include "common/cuda/ptx/mma.cuh"
#include "common/cuda/ptx/shared_memory.cuh"
#include "v4_fused_streams/tiles/registers.cuh"

namespace nnladder::v4 {

constexpr int kChunkBytes = 16;
constexpr int kPieceBytes = 8 * kChunkBytes;

using SharedAddress = std::uint32_t;

template <class T = Word>
__device__ __forceinline__ T& shared(int offset) {
  return *reinterpret_cast<T*>(cuda::dynamic_shared<std::uint8_t>() + offset);
}

// The order in which the pieces of the stored matrix arrive. Either gives the same tile. But mma.sync wants
// an operand in consecutive registers, so these need no moves: kDownFirst for a[m][k] and for b[k][n], and
// kAcrossFirst for b[n][k] and for a[k][m].
enum PieceOrder : std::uint8_t { kDownFirst, kAcrossFirst };
constexpr bool kTransposed = true;

// The chunk that a thread points at: one line of piece (down, across).
struct Chunk {
  int line;
  int down;
  int across;

  __device__ __forceinline__ int row() const { return 8 * down + line; }
};

// 16 rows of two chunks, as this thread's pointer into them.
template <PieceOrder kOrder, bool kTranspose = false>
struct SharedTile {
  SharedAddress address;

  __device__ __forceinline__ static Chunk own() {
    const int i = lane();
    return kOrder == kDownFirst ? Chunk{i % 8, i / 8 % 2, i / 16} : Chunk{i % 8, i / 16, i / 8 % 2};
  }
  // The tile whose chunks lie at address_of(Chunk).
  template <class AddressOf>
  __device__ __forceinline__ static SharedTile where(const AddressOf& address_of) {
    return {static_cast<SharedAddress>(address_of(own()))};
  }
  __device__ __forceinline__ SharedTile operator+(int bytes) const { return {address + bytes}; }

  // With kRows = 8, only the first two pieces, at half the cost. They must be the result's upper rows.
  template <int kRows = 16>
  __device__ __forceinline__ Tile<kRows, 16> load() const {
    constexpr bool kArrivesDown = (kOrder == kDownFirst) != kTranspose;
    static_assert(kRows == 16 || !kArrivesDown);
    Word words[kRows / 4];
    cuda::ldmatrix<kTranspose>(words, address);
    return tile_of<kRows, 16>(
        [&](int down, int across) { return words[kArrivesDown ? 2 * across + down : 2 * down + across]; });
  }
};

// A taller tile, whose rows from 16 * i on are in shared_tile(i).
template <int kRows, class Find>
__device__ __forceinline__ Tile<kRows, 16> load_stacked(const Find& shared_tile) {
  return stacked<kRows>([&](int i) {
    if constexpr (kRows % 16 != 0) {
      if (i == kRows / 16) return part<16, 16>(shared_tile(i).template load<8>());
    }
    return shared_tile(i).load();
  });
}

// Shared memory in which four pieces follow each other. One register then points into any of its tiles.
class SharedPieces {
 public:
  __device__ __forceinline__ explicit SharedPieces(SharedAddress base) : own_(base + lane() * kChunkBytes) {}

  template <PieceOrder kOrder, bool kTranspose = false>
  __device__ __forceinline__ Tile<> load(int offset) const {
    return SharedTile<kOrder, kTranspose>{own_ + offset}.load();
  }

  // Likewise the Stored<Sums<>> there. A pointer would be worked out from a special register at each use.
  __device__ __forceinline__ Sums<> load_sums(int offset) const {
    Quad halves[2];
    unrolled<2>([&](int i) { cuda::load_shared(halves[i].values, own_ + offset + 4 * i * kPieceBytes); });
    return same_bits<Sums<>>(halves);
  }
  __device__ __forceinline__ void store_sums(int offset, const Sums<>& sums) const {
    const auto halves = same_bits<Pack<Quad, 2>>(sums);
    unrolled<2>([&](int i) { cuda::store_shared(own_ + offset + 4 * i * kPieceBytes, halves[i].values); });
  }

 private:
  SharedAddress own_;
};

}  // namespace nnladder::v4
