// From partial sums to a hidden layer's values, and back through its activation.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

// Of kCount partial sums, which two_of(i) gives from number i on, side by side. They make two chains.
template <class T, int kCount, class TwoOf>
__device__ Sums<16, 8> add_up(const TwoOf& two_of) {
  Sums<16, 8> sums[2] = {};
  unrolled<kCount / 2>([&](int i) { add_halves<Cores<T>>(sums[i % 2], two_of(2 * i)); });
  return sums[0] += sums[1];
}

// 16 rows of a block's own units in a hidden layer. Each panel has kCount partial sums, in spot_of(panel, i).
template <class T, int kPanels, int kCount, class SpotOf>
__device__ Tile<16, kPanels * kPanel> finish_hidden(const DenseLayer& layer, const SpotOf& spot_of,
                                                    float scale, const float* biases) {
  Tile<16, kPanel> panels[kPanels];
  unrolled<kPanels>([&](int p) {
    Sums<16, kPanel> sums = add_up<T, kCount>([&](int i) {
      return same_bits<Tile<>>(
          Pack<Tile<16, 8>, 2>{spot_of(p, i).partial().load(), spot_of(p, i + 1).partial().load()});
    });
    sums = sums * scale;
    sums += load_rows<Pair, kPanel>(biases + p * kPanel);
    panels[p] = with_activation(layer.activation, [&](Activation activation) {
      return activated<T>(activation, sums, layer.units - first_unit_of(p));
    });
  });
  return same_bits<Tile<16, kPanels * kPanel>>(panels);
}

template <class T, int kUnits>
__device__ Tile<16, kUnits> pass_back(const DenseLayer& layer, const Sums<16, kUnits>& gradients,
                                      const Tile<16, kUnits>& values) {
  return with_activation(
      layer.activation, [&](Activation activation) { return passed_back<T>(activation, gradients, values); });
}

// As consecutive pieces, in shared or global memory.
template <int kUnits>
__device__ void store_panels(Piece* pieces, const Tile<16, kUnits>& values) {
  values.for_each_piece(
      [&](int down, int panel) { pieces[2 * panel + down].store(part<8, 8>(values, down, panel)); });
}

}  // namespace nnladder::v4::cluster
