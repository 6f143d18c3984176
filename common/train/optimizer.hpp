// PyTorch's SGD, Adam and AdamW, for one parameter. Every stage applies this rule; they differ in where.
// muon.hpp builds on it.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "common/train/recipe.hpp"

namespace nnladder {

// What changes from step to step.
template <class T>
struct StepRates {
  T rate;
  T corrected_rate;    // Adam: rate / (1 - beta1^t)
  T scale_correction;  // Adam: 1 / sqrt(1 - beta2^t)
};

template <class T, class AnyRecipe = Recipe>
NNL_HOST_DEVICE StepRates<T> rates_at(const AnyRecipe& recipe, std::int64_t step, std::int64_t steps) {
  const double rate = scheduled_rate(recipe, step, steps);
  if (!is_adam(recipe.optimizer)) return {static_cast<T>(rate), 0, 0};
  const auto t = static_cast<double>(step + 1);
  return {static_cast<T>(rate), static_cast<T>(rate / (1 - std::pow(recipe.beta1, t))),
          static_cast<T>(1 / std::sqrt(1 - std::pow(recipe.beta2, t)))};
}

// On a GPU, a correctly rounded FP32 root or quotient is a subroutine. These are two instructions, and within
// two units of the last place.
template <class T>
NNL_HOST_DEVICE T quick_sqrt(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) return x * rsqrtf(fmaxf(x, 0x1p-126F));
#endif
  return std::sqrt(x);
}

template <class T>
NNL_HOST_DEVICE T quick_divide(T x, T y) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) return __fdividef(x, y);
#endif
  return x / y;
}

template <class T>
struct UpdateRule {
  int moments;  // how many values of state a parameter has: 0 plain SGD, 1 with momentum, 2 Adam
  T momentum;
  T gain1;  // 1 - beta1, subtracted in double: 1 - 0.999F has only four good digits
  T gain2;
  T epsilon;
  T coupled_decay;    // added to the gradient
  T decoupled_decay;  // AdamW: shrinks the weight directly
  bool nesterov;
  bool is_muon;  // which needs a matrix's whole gradient, so a stage stores gradients in place of applying
                 // them

  explicit UpdateRule(const Recipe& recipe)
      : moments(is_adam(recipe.optimizer)
                    ? 2
                    : static_cast<int>(recipe.momentum != 0 || recipe.optimizer == Optimizer::kMuon)),
        momentum(recipe.momentum),
        gain1(1 - recipe.beta1),
        gain2(1 - recipe.beta2),
        epsilon(recipe.epsilon),
        coupled_decay(recipe.optimizer == Optimizer::kAdamW ? 0 : recipe.weight_decay),
        decoupled_decay(recipe.optimizer == Optimizer::kAdamW ? recipe.weight_decay : 0),
        nesterov(recipe.nesterov),
        is_muon(recipe.optimizer == Optimizer::kMuon) {}

  // Of SGD's step. Nesterov's looks ahead, to the velocity that the same gradient would give next.
  NNL_HOST_DEVICE T direction(T gradient, T& velocity) const {
    velocity = momentum * velocity + gradient;
    const T ahead = momentum * velocity + gradient;
    return nesterov ? ahead : velocity;
  }

  // Moments beyond kMoments are left alone.
  template <int kMoments>
  NNL_HOST_DEVICE void apply(const StepRates<T>& rates, T gradient, T& weight, T& first, T& second) const {
    gradient += coupled_decay * weight;
    if constexpr (kMoments == 0) {
      weight -= rates.rate * gradient;
    } else if constexpr (kMoments == 1) {
      weight -= rates.rate * direction(gradient, first);
    } else {
      first += gain1 * (gradient - first);
      second += gain2 * (gradient * gradient - second);
      weight -=
          rates.rate * decoupled_decay * weight +
          quick_divide(rates.corrected_rate * first, quick_sqrt(second) * rates.scale_correction + epsilon);
    }
  }

  // Updates parameter `i`. A moment that the optimizer lacks may be null.
  NNL_HOST_DEVICE void update(const StepRates<T>& rates, T gradient, std::size_t i, T* weights, T* first,
                              T* second) const {
    T unused = 0;
    if (moments == 0) apply<0>(rates, gradient, weights[i], unused, unused);
    if (moments == 1) apply<1>(rates, gradient, weights[i], first[i], unused);
    if (moments == 2) apply<2>(rates, gradient, weights[i], first[i], second[i]);
  }
};

}  // namespace nnladder
