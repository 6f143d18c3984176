// An activation, forward and backward, on a few neighbouring values and on a tile.
#pragma once

#include "common/cuda/row_loss.cuh"
#include "common/model/activation.hpp"
#include "v4_fused_streams/tiles/registers.cuh"

namespace nnladder::v4 {

// Returns use(activation), with ReLU as a constant so that the common case has no branch a value.
template <class Use>
__device__ __forceinline__ auto with_activation(Activation activation, const Use& use) {
  return activation == Activation::kRelu ? use(Activation::kRelu) : use(activation);
}

// Padding channels must stay zero, and sigmoid(0) is not.
template <int kSize>
__device__ __forceinline__ Pack<float, kSize> activate_pack(Activation activation, Pack<float, kSize> x,
                                                            int first_channel, int channels) {
  if (activation == Activation::kRelu) {
    unrolled<kSize>([&](int j) { x[j] = activate(Activation::kRelu, x[j]); });
  } else if (activation != Activation::kLinear) {
    unrolled<kSize>([&](int j) { x[j] = first_channel + j < channels ? activate(activation, x[j]) : 0.0F; });
  }
  return x;
}

// Columns from `units` on stay zero.
template <class T, int kRows, int kColumns>
__device__ __forceinline__ Tile<kRows, kColumns> activated(Activation activation,
                                                           const Sums<kRows, kColumns>& sums, int units) {
  return map(sums, places<8, kColumns>(), [&](const Pair& sum, Place at) {
    return to_word<T>(activate_pack(activation, sum, at.column, units));
  });
}

// The gradient from before the activation, given that from after it.
template <class T, int kRows, int kColumns>
__device__ __forceinline__ Tile<kRows, kColumns> passed_back(Activation activation,
                                                             const Sums<kRows, kColumns>& gradients,
                                                             const Tile<kRows, kColumns>& outputs) {
  return map(gradients, outputs, [&](const Pair& dy, Word output) {
    const Pair y = to_pair<T>(output);
    return to_word<T>({dy[0] * derivative(activation, y[0]), dy[1] * derivative(activation, y[1])});
  });
}

// The derivative of GELU or SiLU does not follow from its output, so it is kept beside that.
template <int kRows, int kColumns>
struct GatedTile {
  Tile<kRows, kColumns> values;
  Tile<kRows, kColumns> derivatives;
};

__device__ __forceinline__ Gated<float> gated_on_gpu(Gate gate, float x) {
  return quickly_gated(
      gate, x, [](float y) { return cuda::fast_exp(y); },
      [](float y) { return cuda::approximate_reciprocal(y); });
}

// Both are multiplied by factor(i), which is dropout's for the thread's value i.
template <class T, int kRows, int kColumns, class Factor>
__device__ __forceinline__ GatedTile<kRows, kColumns> through_gate(Gate gate,
                                                                   const Sums<kRows, kColumns>& sums,
                                                                   const Factor& factor) {
  Sums<kRows, kColumns> values;
  Sums<kRows, kColumns> derivatives;
  const auto pass = [&](Gate known) {
    unrolled<Sums<kRows, kColumns>::kValues>([&](int i) {
      const Gated<float> one = gated_on_gpu(known, sums[i]);
      values[i] = one.value;
      derivatives[i] = one.derivative;
    });
  };
  gate == Gate::kGelu ? pass(Gate::kGelu) : pass(Gate::kSilu);
  unrolled<Sums<kRows, kColumns>::kValues>([&](int i) {
    const float own = factor(i);
    values[i] *= own;
    derivatives[i] *= own;
  });
  return {rounded<T>(values), rounded<T>(derivatives)};
}

template <class T, int kRows, int kColumns>
__device__ __forceinline__ Tile<kRows, kColumns> times(const Sums<kRows, kColumns>& gradients,
                                                       const Tile<kRows, kColumns>& derivatives) {
  return map(gradients, derivatives, [](const Pair& dy, Word word) {
    const Pair derivative = to_pair<T>(word);
    return to_word<T>({dy[0] * derivative[0], dy[1] * derivative[1]});
  });
}

}  // namespace nnladder::v4
