// A warp's part of a GEMM, from the exchange to partial sums in shared memory.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

template <class Cores, int kRows, int kColumns>
class Bundle {
  static constexpr int kTiles = kRows * kColumns;
  static constexpr int kDepth = depth_for(kTiles);

 public:
  __device__ Bundle(const Product& product, const Slot& slot) {
    for (int k = 0; k < product.k_tiles; k += kDepth) {
      const int count = product.k_tiles - k;
      Incoming<kRows, kDepth> a;
      Incoming<kColumns, kDepth> b;
      request(a, slot, product.a, k, count);
      request(b, slot, product.b, k, count);
      a.await();
      b.await();
      add(a, b, 0);
      if (count > kDepth / 2) add(a, b, kDepth / 2);
    }
  }

  // A tile's partial sums lie side by side.
  __device__ void store(const Memory& memory, int partial, int split) const {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) memory.store_partial(partial + t * split, sums[t]);
  }

  Sums sums[kTiles] = {};

 private:
  template <int kCount>
  __device__ static void request(Incoming<kCount, kDepth>& tiles, const Slot& slot,
                                 const TileIndex (&rows)[2], int k, int count) {
    const Tile* starts[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) starts[i] = slot[rows[i] + k];
    tiles.request(starts, count);
  }

  // Half of the K-tiles.
  __device__ void add(const Incoming<kRows, kDepth>& a, const Incoming<kColumns, kDepth>& b, int first) {
#pragma unroll
    for (int k = first; k < first + kDepth / 2; ++k) {
#pragma unroll
      for (int t = 0; t < kTiles; ++t)
        sums[t].template add_product<Cores>(a(t / kColumns, k), b(t % kColumns, k));
    }
  }
};

// As a tree, whose fixed order makes the bits repeat.
template <int kCount>
__device__ Sums add_partials(const Memory& memory, int first) {
  if constexpr (kCount == 1) {
    return memory.load_partial(first);
  } else {
    Sums total = add_partials<kCount / 2>(memory, first);
    const Sums more = add_partials<kCount / 2>(memory, first + kCount / 2);
    total.sides[0] += more.sides[0];
    total.sides[1] += more.sides[1];
    return total;
  }
}

__device__ inline Sums add_partials(const Memory& memory, int first, int split) {
  if (split >= 4) return split == 8 ? add_partials<8>(memory, first) : add_partials<4>(memory, first);
  return split == 2 ? add_partials<2>(memory, first) : add_partials<1>(memory, first);
}

}  // namespace nnladder::v4::grid
