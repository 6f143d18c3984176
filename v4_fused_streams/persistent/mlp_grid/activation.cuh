// A hidden layer's activation and dropout, forward and backward, on a tile.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

// Dropout always stands behind ReLU, so it may as well come first. Going back, ReLU's derivative is zero for
// whatever was dropped, and only the gain is left to apply.
template <class Cores, class T = Cores::Value>
class Hidden {
 public:
  __device__ Hidden(const Context& context, const Round& round)
      : activation_(round.activation), step_key_(context.settings.dropout_key) {
    if constexpr (kIsRegularized<Cores>) layer_ = context.dropouts[round.layer];
  }

  // Works out what is dropped of one tile, which can be done while its operands are on their way.
  __device__ void prepare(Kind kind, const Result& result) {
    kept_ = ~0U;
    if (!kIsRegularized<Cores> || kind != Kind::kForward || !layer_.mask.drops_any()) return;
    unrolled<Sums<>::kValues>([&](int i) {
      const auto [row, column] = Sums<>::place_of(i);
      if (!layer_.mask.keeps(step_key_, result.offset + row * layer_.units + column)) kept_ &= ~(1U << i);
    });
  }

  __device__ Tile<> forward(const Sums<>& sums, int units) const {
    const Sums<> kept = dropped(sums);
    return with_activation(activation_, [&](Activation known) { return activated<T>(known, kept, units); });
  }
  __device__ Tile<> backward(const Sums<>& gradients, const Tile<>& outputs) const {
    const Sums<> kept = dropped(gradients);
    return with_activation(activation_,
                           [&](Activation known) { return passed_back<T>(known, kept, outputs); });
  }

 private:
  __device__ Sums<> dropped(Sums<> sums) const {
    if constexpr (kIsRegularized<Cores>) {
      const auto gain = layer_.mask.template gain<float>();
      unrolled<Sums<>::kValues>([&](int i) { sums[i] *= (kept_ >> i & 1U) != 0 ? gain : 0.0F; });
    }
    return sums;
  }

  Activation activation_;
  std::uint32_t step_key_;
  LayerDropout layer_{};
  std::uint32_t kept_ = ~0U;  // a bit for each of the thread's values
};

}  // namespace nnladder::v4::grid
