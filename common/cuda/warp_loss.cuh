// train/loss.hpp, for several lanes instead of a thread.
#pragma once

#include "common/cuda/warp.cuh"
#include "common/train/loss.hpp"

namespace nnladder::cuda {

// Each is a way for lanes to share a sample's outputs. Here lane i of a warp takes outputs i, i + 32, ...
struct WholeWarp {
  static constexpr int kLanes = kWarp;

  template <class Visit>
  __device__ static void for_own(int outputs, const Visit& visit) {
    for (int i = lane_index(); i < outputs; i += kWarp) visit(i);
  }
};

// There are no more outputs than kCount neighbouring lanes, so none needs a loop.
template <int kCount>
struct OneEach {
  static constexpr int kLanes = kCount;

  template <class Visit>
  __device__ static void for_own(int outputs, const Visit& visit) {
    if (lane_index() % kCount < outputs) visit(lane_index() % kCount);
  }
};

// The sum of a sample's weighted targets.
template <class Lanes, class T, class Target>
__device__ T warp_mass(const TargetWeights<T>& weights, const Target& target, int outputs) {
  if (weights.of_class == nullptr) return 1;
  T mass = 0;
  Lanes::for_own(outputs, [&](int i) { mass += weights(target(i), i); });
  return warp_sum<1, Lanes::kLanes>(mass);
}

// logit(i) and target(i) are only asked for the calling lane's own i. The first lane writes the score, unless
// that is null. Returns the normalizer that logit_gradient needs.
template <class T, class Lanes = WholeWarp, class Logit, class Target>
__device__ T warp_score(Loss loss, const Logit& logit, const Target& target, int outputs, Score* score,
                        const TargetWeights<T>& weights = {}, T mass = 1) {
  Largest<T> largest{-INFINITY, 0};
  Lanes::for_own(outputs, [&](int i) {
    if (logit(i) > largest.value) largest = {logit(i), i};
  });
  largest = warp_largest<Lanes::kLanes>(largest);

  T exponentials = 0;
  T misses = 0;
  int correct = 0;
  Lanes::for_own(outputs, [&](int i) {
    const T miss = logit(i) - target(i);
    exponentials += std::exp(logit(i) - largest.value);
    misses += loss == Loss::kCrossEntropy ? weights(target(i), i) * (largest.value - logit(i)) : miss * miss;
    correct += static_cast<int>(i == largest.index && target(i) == 1);
  });
  const T log_sum = std::log(warp_sum<1, Lanes::kLanes>(exponentials));
  misses = warp_sum<1, Lanes::kLanes>(misses);
  correct = warp_sum<1, Lanes::kLanes>(correct);
  if (lane_index() % Lanes::kLanes == 0 && score != nullptr) {
    *score = {loss == Loss::kCrossEntropy ? misses + mass * log_sum : misses / outputs,
              static_cast<double>(correct)};
  }
  return largest.value + log_sum;
}

}  // namespace nnladder::cuda
