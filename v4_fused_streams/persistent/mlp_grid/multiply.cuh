// A warp's part of a GEMM, from the exchange to partial sums in shared memory.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

template <class Cores, int kRows, int kColumns>
struct Bundle {
  static constexpr int kTiles = kRows * kColumns;
  static constexpr int kDepth = depth_for(kTiles);

  Sums<> sums[kTiles] = {};

  __device__ Bundle(const Product& product, const Slot& slot) {
    for (int k = 0; k < product.k_tiles; k += kDepth) {
      const int count = product.k_tiles - k;
      Incoming<kRows, kDepth> a;
      Incoming<kColumns, kDepth> b;
      a.request([&](int row) { return slot[product.a[row] + k]; }, count);
      b.request([&](int column) { return slot[product.b[column] + k]; }, count);
      a.await();
      b.await();
      const auto add_half = [&](int first) {
        unrolled<kDepth / 2 * kTiles>([&](int i) {
          const int t = i % kTiles;
          add_product<Cores>(sums[t], a.tile(t / kColumns, first + i / kTiles),
                             b.tile(t % kColumns, first + i / kTiles));
        });
      };
      add_half(0);
      if (count > kDepth / 2) add_half(kDepth / 2);
    }
  }

  // A tile's partial sums lie side by side.
  __device__ void store(const Memory& memory, int partial, int split) const {
    unrolled<kTiles>([&](int t) { memory.partials.store_sums((partial + t * split) * kSumsBytes, sums[t]); });
  }
};

// As a tree, whose fixed order makes the bits repeat.
template <int kCount>
__device__ Sums<> add_partials(const Memory& memory, int first) {
  if constexpr (kCount == 1) {
    return memory.partials.load_sums(first * kSumsBytes);
  } else {
    Sums<> total = add_partials<kCount / 2>(memory, first);
    return total += add_partials<kCount / 2>(memory, first + kCount / 2);
  }
}

__device__ inline Sums<> add_partials(const Memory& memory, int first, int split) {
  if (split >= 4) return split == 8 ? add_partials<8>(memory, first) : add_partials<4>(memory, first);
  return split == 2 ? add_partials<2>(memory, first) : add_partials<1>(memory, first);
}

}  // namespace nnladder::v4::grid
