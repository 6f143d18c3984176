// How tiles pass between the blocks of a cluster. The sender stores them into the receiver's shared memory,
// where an mbarrier counts their bytes. The receiver has told it how many to expect, and waits for those.
#pragma once

#include "common/cuda/ptx/cluster.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4 {

__device__ inline int rank() { return static_cast<int>(blockIdx.x); }

// To the same place and the same barrier in another block.
template <int kRows>
__device__ void send(int to_rank, Stored<Tile<kRows, 8>>& place, const Tile<kRows, 8>& tile,
                     cuda::Barrier& barrier) {
  cuda::send(to_rank, place.own(), tile.cells[0], barrier);
}

// To all kRanks blocks. A thread sends a whole row to a quarter of them, which takes fewer stores.
template <int kRanks>
__device__ void broadcast(Stored<Tile<8, 8>>& place, const Tile<8, 8>& piece, cuda::Barrier& barrier) {
  const Pack<Word, 4> row = whole_row(piece);
  void* to = reinterpret_cast<std::uint8_t*>(&place) + own_row() * kChunkBytes;
  unrolled<kRanks / 4>(
      [&](int i) { cuda::send((rank() + 4 * i + own_column() / 2) % kRanks, to, row.values, barrier); });
}

// By one thread. TMA reads the bytes once from global memory, and delivers them to all kRanks blocks.
template <int kRanks>
__device__ void multicast(void* place, const void* global, int bytes, cuda::Barrier& barrier) {
  cuda::tma_multicast(place, global, bytes, barrier, (1U << kRanks) - 1);
}

}  // namespace nnladder::v4
