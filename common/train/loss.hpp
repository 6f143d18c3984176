// The losses of one sample. `target` is a one-hot class or real values; a batch's loss is their mean.
#pragma once

#include <cstdint>
#include <type_traits>

#include "common/model/activation.hpp"

namespace nnladder {

enum class Loss : std::uint8_t { kCrossEntropy, kMse };

// Of one sample, or summed over several.
struct Score {
  double loss = 0;
  double correct = 0;

  NNL_HOST_DEVICE Score& operator+=(const Score& other) {
    loss += other.loss;
    correct += other.correct;
    return *this;
  }
};

// Cross-entropy is a weighted sum of each class's negative log-probability. The weights are the one-hot
// target itself, unless there is label smoothing or there are class weights.
template <class T>
struct TargetWeights {
  T kept = 1;    // of the true class's weight
  T spread = 0;  // what each class gets of the rest
  const T* of_class = nullptr;
  T of_batch = 1;   // 1 / the mean class weight of the batch's labels, which PyTorch's mean divides by
  T of_sample = 1;  // a factor of the sample's whole loss, of either kind

  NNL_HOST_DEVICE T operator()(float target, int output) const {
    const T smoothed = kept * target + spread;
    return of_class != nullptr ? smoothed * of_class[output] * of_batch : smoothed;
  }
};

template <class T>
NNL_HOST_DEVICE Score score_sample(Loss loss, const T* logits, const float* target, int outputs,
                                   const TargetWeights<T>& weights = {}) {
  const T normalizer = loss == Loss::kCrossEntropy ? log_sum_exp(logits, outputs) : 0;
  T sum = 0;
  for (int i = 0; i < outputs; ++i) {
    const T miss = logits[i] - target[i];
    sum += loss == Loss::kCrossEntropy ? weights(target[i], i) * (normalizer - logits[i])
                                       : miss * miss / outputs;
  }
  return {sum * weights.of_sample, target[index_of_largest(logits, outputs)] == 1 ? 1.0 : 0.0};
}

// The derivative of a batch's mean loss by one logit. `normalizer` is the sample's log_sum_exp, `target` is
// weighted, and `mass` is the sum of the sample's weighted targets.
template <class T>
NNL_HOST_DEVICE T logit_gradient(Loss loss, T logit, T normalizer, std::type_identity_t<T> target,
                                 int outputs, int rows, T mass = 1) {
  return (loss == Loss::kCrossEntropy ? mass * std::exp(logit - normalizer) - target
                                      : 2 * (logit - target) / outputs) /
         rows;
}

template <class T>
NNL_HOST_DEVICE void loss_gradient(Loss loss, const T* logits, const float* target, int outputs, int rows,
                                   const TargetWeights<T>& weights, T* gradient) {
  const T normalizer = log_sum_exp(logits, outputs);
  T mass = 0;
  for (int i = 0; i < outputs; ++i) mass += weights(target[i], i);
  for (int i = 0; i < outputs; ++i) {
    gradient[i] = logit_gradient(loss, logits[i], normalizer, weights(target[i], i), outputs, rows, mass) *
                  weights.of_sample;
  }
}

}  // namespace nnladder
