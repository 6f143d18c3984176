// A hidden layer's activation, forward and backward, on a tile.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/onchip/grid/tile.cuh"

namespace nnladder::v4::grid {

// Columns from `units` on stay zero.
template <class T>
__device__ Tile activated(Activation wanted, int units, const Sums& sums) {
  Tile outputs;
  with_activation(wanted, [&](Activation activation) {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int unit = Sums::place_of(2 * word).column;
      outputs[word] = to_word<T>(activate_pack(activation, sums.sides[word / 2].row(word % 2), unit, units));
    }
  });
  return outputs;
}

// The gradient from before the activation, given that from after it.
template <class T>
__device__ Tile passed_back(Activation wanted, const Tile& outputs, Sums gradient) {
  with_activation(wanted, [&](Activation activation) {
#pragma unroll
    for (int i = 0; i < Sums::kValues; ++i)
      gradient[i] *= derivative(activation, to_pair<T>(outputs[i / 2])[i % 2]);
  });
  return gradient.rounded<T>();
}

}  // namespace nnladder::v4::grid
