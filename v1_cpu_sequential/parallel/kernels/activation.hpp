// The activations, 16 values at a time. The C library takes one value a call, so in FP32 the smooth ones are
// built on an exponential that vectorizes. They are then within 4e-7 of the exact ones.
#pragma once

#include <bit>

#include "common/model/activation.hpp"
#include "v1_cpu_sequential/parallel/kernels/lanes.hpp"

namespace nnladder::v1 {

// exp(x) - 1. With x = n * ln(2) + r, that is 2^n * (exp(r) - 1) + 2^n - 1, and r is small enough for a
// series.
inline float exp_less_one(float x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // a sum with it has n + 127 in its last bits
  x = x < -87 ? -87 : x;                       // written so that NaN stays NaN
  x = x > 87 ? 87 : x;
  const float shifted = x * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln(2) in two parts
  float series = 1.0F / 5040;
#pragma GCC unroll 6
  for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F}) series = series * r + 1 / factorial;
  const auto power = std::bit_cast<float>(std::bit_cast<std::uint32_t>(shifted) << 23U);
  return power * (series * r) + (power - 1);
}

// Of these lanes, the first `channels` are no padding. The others stay zero.
template <class T>
void activate_lanes(Activation activation, Lanes<T>& values, int channels) {
  if (activation == Activation::kLinear) return;
  if (activation == Activation::kRelu) {
    each_lane([&](int i) { values[i] = activate(Activation::kRelu, values[i]); });
  } else if constexpr (std::is_same_v<T, double>) {
    for (int i = 0; i < kLanes && i < channels; ++i) values[i] = activate(activation, values[i]);
  } else {
    each_lane([&, is_tanh = activation == Activation::kTanh](int i) {
      const float e = exp_less_one(values[i] * (is_tanh ? 2.0F : -1.0F));
      values[i] = i < channels ? (is_tanh ? e : 1) / (e + 2) : 0;
    });
  }
}

inline Gated<double> gated_lane(Gate gate, double x) { return gated(gate, x); }
inline Gated<float> gated_lane(Gate gate, float x) {
  return quickly_gated(
      gate, x, [](float power) { return exp_less_one(power) + 1; }, [](float y) { return 1 / y; });
}

}  // namespace nnladder::v1
