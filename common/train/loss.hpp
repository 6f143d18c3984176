// The losses of one sample. `target` is a one-hot class or real values; a batch's loss is their mean.
#pragma once

#include <cstdint>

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

template <class T>
NNL_HOST_DEVICE Score score_sample(Loss loss, const T* logits, const float* target, int outputs) {
  const T normalizer = loss == Loss::kCrossEntropy ? log_sum_exp(logits, outputs) : 0;
  T sum = 0;
  for (int i = 0; i < outputs; ++i) {
    const T miss = logits[i] - target[i];
    sum += loss == Loss::kCrossEntropy ? target[i] * (normalizer - logits[i]) : miss * miss / outputs;
  }
  return {sum, target[index_of_largest(logits, outputs)] == 1 ? 1.0 : 0.0};
}

// The derivative of a batch's mean loss by one logit. `normalizer` is the sample's log_sum_exp.
template <class T>
NNL_HOST_DEVICE T logit_gradient(Loss loss, T logit, T normalizer, float target, int outputs, int rows) {
  return (loss == Loss::kCrossEntropy ? std::exp(logit - normalizer) - target
                                      : 2 * (logit - target) / outputs) /
         rows;
}

template <class T>
NNL_HOST_DEVICE void loss_gradient(Loss loss, const T* logits, const float* target, int outputs, int rows,
                                   T* gradient) {
  const T normalizer = log_sum_exp(logits, outputs);
  for (int i = 0; i < outputs; ++i) {
    gradient[i] = logit_gradient(loss, logits[i], normalizer, target[i], outputs, rows);
  }
}

}  // namespace nnladder
