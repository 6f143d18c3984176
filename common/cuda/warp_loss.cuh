// train/loss.hpp, for a warp instead of a thread: lane i takes logits i, i + 32, ...
#pragma once

#include "common/cuda/warp.cuh"
#include "common/train/loss.hpp"

namespace nnladder::cuda {

// The sum of a sample's weighted targets.
template <class T, class Target>
__device__ T warp_mass(const TargetWeights<T>& weights, const Target& target, int outputs) {
  if (weights.of_class == nullptr) return 1;
  T mass = 0;
  for (int i = lane_index(); i < outputs; i += kWarp) mass += weights(target(i), i);
  return warp_sum(mass);
}

// logit(i) and target(i) are only asked for the calling lane's own i. Lane 0 writes the score. Returns
// the normalizer that logit_gradient needs.
template <class T, class Logit, class Target>
__device__ T warp_score(Loss loss, const Logit& logit, const Target& target, int outputs, Score* score,
                        const TargetWeights<T>& weights = {}, T mass = 1) {
  Largest<T> largest{-INFINITY, 0};
  for (int i = lane_index(); i < outputs; i += kWarp) {
    if (logit(i) > largest.value) largest = {logit(i), i};
  }
  largest = warp_largest(largest);

  T exponentials = 0;
  T misses = 0;
  int correct = 0;
  for (int i = lane_index(); i < outputs; i += kWarp) {
    const T miss = logit(i) - target(i);
    exponentials += std::exp(logit(i) - largest.value);
    misses += loss == Loss::kCrossEntropy ? weights(target(i), i) * (largest.value - logit(i)) : miss * miss;
    correct += static_cast<int>(i == largest.index && target(i) == 1);
  }
  const T log_sum = std::log(warp_sum(exponentials));
  misses = warp_sum(misses);
  correct = warp_sum(correct);
  if (lane_index() == 0) {
    *score = {loss == Loss::kCrossEntropy ? misses + mass * log_sum : misses / outputs,
              static_cast<double>(correct)};
  }
  return largest.value + log_sum;
}

}  // namespace nnladder::cuda
