// A hidden layer's activation and dropout, forward and backward, on a tile.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

// Behind ReLU, dropout may as well come first. Going back, ReLU's derivative is zero for whatever was
// dropped, and only the gain is left to apply. A gate's derivatives are sent along with its outputs, and
// include the dropout.
template <class Cores, class T = Cores::Value>
class Hidden {
 public:
  __device__ Hidden(const Context& context, const Round& round)
      : activation_(round.activation),
        gate_(kIsRegularized<Cores> ? round.gate : Gate::kNone),
        step_key_(context.settings.dropout_key) {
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

  __device__ void forward(const Sums<>& sums, const Result& result, const Outbox& outbox) const {
    if (gate_ != Gate::kNone) {
      const auto gated = through_gate<T>(gate_, sums, [&](int i) { return factor(i); });
      outbox.send(result.to, gated.values);
      return outbox.send(result.source, gated.derivatives);
    }
    const Sums<> kept = dropped(sums);
    outbox.send(result.to, with_activation(activation_, [&](Activation known) {
                  return activated<T>(known, kept, result.units);
                }));
  }
  __device__ Tile<> backward(const Sums<>& gradients, const Tile<>& outputs) const {
    if (gate_ != Gate::kNone) return times<T>(gradients, outputs);
    const Sums<> kept = dropped(gradients);
    return with_activation(activation_,
                           [&](Activation known) { return passed_back<T>(known, kept, outputs); });
  }

 private:
  __device__ Sums<> dropped(Sums<> sums) const {
    if constexpr (kIsRegularized<Cores>) unrolled<Sums<>::kValues>([&](int i) { sums[i] *= factor(i); });
    return sums;
  }
  __device__ float factor(int i) const {
    return (kept_ >> i & 1U) != 0 ? layer_.mask.template gain<float>() : 0.0F;
  }

  Activation activation_;
  Gate gate_;
  std::uint32_t step_key_;
  LayerDropout layer_{};
  std::uint32_t kept_ = ~0U;  // a bit for each of the thread's values
};

}  // namespace nnladder::v4::grid
