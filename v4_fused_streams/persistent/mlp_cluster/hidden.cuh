// From partial sums to a hidden layer's values, and back through its activation.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

// sums += a.left + a.right. Unpacking the words and adding them would take 16 instructions; an mma.sync with
// two identity matrices takes one.
template <class T>
__device__ void add_sides(Accumulator& sums, const FragmentA& a) {
  const Word identity = lane_g() / 2 == lane_t() ? (kPairOfOnes<T> & 0xffffU) << (lane_g() % 2 * 16) : 0;
  mma<T>(sums, a, {identity, identity});
}

// Of kCount tiles, in two chains.
template <class T, int kCount>
__device__ Accumulator add_partials(PartialTile first, int tiles_apart) {
  Accumulator sums[2] = {};
#pragma unroll
  for (int i = 0; i < kCount; i += 2)
    add_sides<T>(sums[i / 2 % 2], {(first + i * tiles_apart).own(), (first + (i + 1) * tiles_apart).own()});
  return sums[0] += sums[1];
}

// 16 rows of a block's own units in a hidden layer, with a panel on each side. A side that it lacks is zero.
template <class T, int kPanels>
struct Hidden {
  FragmentA values{};

  __device__ void activate(const Dense& layer, int panel, Accumulator sums, float scale,
                           const float* biases) {
    const Pair bias = cuda::load<2>(biases + panel * kPanel + 2 * lane_t());
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.values[i] = sums.values[i] * scale + bias[i % 2];
    const int unit = first_unit_of(panel) + 2 * lane_t();
    with_activation(layer.activation, [&](Activation activation) {
      values.side(panel) = {to_word<T>(activate_pack(activation, sums.row(0), unit, layer.units)),
                            to_word<T>(activate_pack(activation, sums.row(1), unit, layer.units))};
    });
  }

  // The gradient from before the activation, given that from after it.
  __device__ Hidden backward(const Dense& layer, const Accumulator (&dy)[kPanels], float scale) const {
    Hidden dz;
    with_activation(layer.activation, [&](Activation activation) {
#pragma unroll
      for (int p = 0; p < kPanels; ++p) {
        dz.values.side(p) = {through(activation, dy[p].row(0), scale, values.side(p).upper),
                             through(activation, dy[p].row(1), scale, values.side(p).lower)};
      }
    });
    return dz;
  }

  // As consecutive tiles, in shared or global memory.
  __device__ void store(std::uint8_t* tiles) const {
#pragma unroll
    for (int p = 0; p < kPanels; ++p) store_tile(tiles + p * kTileBytes, values.side(p));
  }
  __device__ void store(SharedTile tiles) const { store(tiles.piece(0)); }

 private:
  __device__ static Word through(Activation activation, const Pair& dy, float scale, Word outputs) {
    const Pair y = to_pair<T>(outputs);
    return to_word<T>(
        {dy[0] * scale * derivative(activation, y[0]), dy[1] * scale * derivative(activation, y[1])});
  }
};

}  // namespace nnladder::v4::cluster
