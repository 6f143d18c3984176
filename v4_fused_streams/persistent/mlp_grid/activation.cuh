// A hidden layer's activation and dropout, forward and backward, on a tile.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

// It always stands behind ReLU, so it may as well come first. Going back, ReLU's derivative is zero for
// whatever was dropped, and only the gain is left to apply.
template <class Cores>
class TileDropout {
 public:
  __device__ TileDropout(const Context& context, const Round& round)
      : step_key_(context.settings.dropout_key) {
    if constexpr (kIsRegularized<Cores>) layer_ = context.dropouts[round.layer];
  }

  // Works out the factors for one tile, which can be done while its operands are on their way.
  __device__ void prepare(Kind kind, const Result& result) {
    if constexpr (kIsRegularized<Cores>) {
      kept_ = ~0U;
      if (kind != Kind::kForward || !layer_.mask.drops_any()) return;
#pragma unroll
      for (int i = 0; i < Sums::kValues; ++i) {
        const auto [row, column] = Sums::place_of(i);
        if (!layer_.mask.keeps(step_key_, result.offset + row * layer_.units + column)) kept_ &= ~(1U << i);
      }
    }
  }

  __device__ Sums applied_to(Sums sums) const {
    if constexpr (kIsRegularized<Cores>) {
#pragma unroll
      for (int i = 0; i < Sums::kValues; ++i)
        sums[i] *= (kept_ >> i & 1U) != 0 ? layer_.mask.template gain<float>() : 0.0F;
    }
    return sums;
  }

 private:
  std::uint32_t step_key_;
  LayerDropout layer_{};
  std::uint32_t kept_ = ~0U;  // a bit for each of the lane's values
};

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
