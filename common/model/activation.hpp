// The formulas of the layers that have no parameters, the same on every stage.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "common/portable.hpp"

namespace nnladder {

enum class Activation : std::uint8_t { kLinear, kRelu, kTanh, kSigmoid };
inline constexpr std::array kActivationNames{"linear", "relu", "tanh", "sigmoid"};

NNL_HOST_DEVICE bool is_relu_or_linear(Activation activation) {
  return activation == Activation::kRelu || activation == Activation::kLinear;
}

template <class T>
NNL_HOST_DEVICE T activate(Activation activation, T x) {
  if (activation == Activation::kRelu) return x < 0 ? T{0} : x;  // written so that NaN stays NaN
  if (activation == Activation::kTanh) return std::tanh(x);
  if (activation == Activation::kSigmoid) return 1 / (1 + std::exp(-x));
  return x;
}

// The derivative, in terms of the output y: the input need not be kept.
template <class T>
NNL_HOST_DEVICE T derivative(Activation activation, T y) {
  if (activation == Activation::kRelu) return y > 0 ? T{1} : T{0};
  if (activation == Activation::kTanh) return 1 - y * y;
  if (activation == Activation::kSigmoid) return y * (1 - y);
  return 1;
}

// GELU and SiLU are x times a gate between 0 and 1: the normal distribution's share below x, and the sigmoid.
// They are no Activation, since they are not monotonic: they cannot change places with a pool, and their
// derivatives need the input.
enum class Gate : std::uint8_t { kNone, kGelu, kSilu };

template <class T>
struct Gated {
  T value;
  T derivative;

  NNL_HOST_DEVICE static Gated of(T x, T gate, T gates_derivative) {
    return {x * gate, gate + x * gates_derivative};
  }
};

template <class T>
constexpr T kPeakOfNormal = static_cast<T>(0.39894228040143268);

template <class T>
Gated<T> gated(Gate gate, T x) {
  if (gate == Gate::kGelu) {
    return Gated<T>::of(x, (1 + std::erf(x * static_cast<T>(0.70710678118654752))) / 2,
                        std::exp(-x * x / 2) * kPeakOfNormal<T>);
  }
  const T sigmoid = activate(Activation::kSigmoid, x);
  return Gated<T>::of(x, sigmoid, derivative(Activation::kSigmoid, sigmoid));
}

// The same within 4e-7, for the stages that have a quick exp(x) and a quick 1 / x. The normal distribution's
// tail is formula 26.2.17 of Abramowitz and Stegun.
template <class Exp, class Reciprocal>
NNL_HOST_DEVICE Gated<float> quickly_gated(Gate gate, float x, const Exp& exp, const Reciprocal& reciprocal) {
  if (gate == Gate::kSilu) {
    const float sigmoid = reciprocal(1 + exp(-x));
    return Gated<float>::of(x, sigmoid, sigmoid - sigmoid * sigmoid);
  }
  const float density = exp(-x * x / 2) * kPeakOfNormal<float>;
  const float t = reciprocal(1 + 0.2316419F * std::abs(x));
  const float tail =
      density * t *
      (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  return Gated<float>::of(x, x < 0 ? tail : 1 - tail, density);
}

// Max pooling's rule, as in PyTorch: the first of equal values wins, and NaN spreads.
template <class T>
NNL_HOST_DEVICE bool beats(T challenger, T best) {
  return challenger > best || challenger != challenger;  // NOLINT(misc-redundant-expression)
}

template <class T>
NNL_HOST_DEVICE int index_of_largest(const T* x, int size) {
  int best = 0;
  for (int i = 1; i < size; ++i) {
    if (x[i] > x[best]) best = i;
  }
  return best;
}

// log(sum(exp(x))), shifted by the largest value so that nothing overflows.
template <class T>
NNL_HOST_DEVICE T log_sum_exp(const T* x, int size) {
  const T largest = x[index_of_largest(x, size)];
  T sum = 0;
  for (int i = 0; i < size; ++i) sum += std::exp(x[i] - largest);
  return largest + std::log(sum);
}

template <class T>
NNL_HOST_DEVICE void softmax(const T* x, T* y, int size) {
  const T normalizer = log_sum_exp(x, size);
  for (int i = 0; i < size; ++i) y[i] = std::exp(x[i] - normalizer);
}

template <class T>
NNL_HOST_DEVICE void softmax_backward(const T* y, const T* dy, T* dx, int size) {
  T mean = 0;
  for (int i = 0; i < size; ++i) mean += y[i] * dy[i];
  for (int i = 0; i < size; ++i) dx[i] = y[i] * (dy[i] - mean);
}

}  // namespace nnladder
