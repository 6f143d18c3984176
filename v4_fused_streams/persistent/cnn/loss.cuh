// The loss of one of a team's rows, by a warp whose lane i has output i.
#pragma once

#include "v4_fused_streams/persistent/cnn/held_layer.cuh"

namespace nnladder::v4::cnn {

template <class T>
class RowLoss {
 public:
  // It asks for all that it needs from global memory, but for the sums.
  __device__ RowLoss(const Task<T>& task, const Member& member, int row, const StepSettings* settings)
      : logits_(task.values[task.last + 1]),
        loss_(task.criterion.loss),
        scale_(settings->scale<T>()),
        row_(row),
        in_batch_(member.first + row),
        target_(has_output() ? task.targets[in_batch_ * logits_.channels + lane_index()] : 0.0F),
        bias_(has_output() ? task.dense[task.last].biases[lane_index()] : 0.0F) {
    const TargetWeights<float> weights = task.criterion.weights_in(*settings);
    weighted_ = has_output() ? weights(target_, lane_index()) : 0.0F;
    if (weights.of_class != nullptr) mass_ = cuda::warp_sum(weighted_);
  }

  // Writes the gradient to shared memory, and with `publishes` also that and the score to global memory.
  __device__ void finish(const PartialSums& sums, int batch_rows, bool publishes, Score* scores) const {
    const int lane = lane_index();
    const float logit = has_output() ? bias_ + sums.at(row_, lane) : -INFINITY;
    float largest = logit;
#pragma unroll
    for (int distance = 1; distance < cuda::kWarp; distance *= 2)
      largest = fmaxf(largest, __shfl_xor_sync(cuda::kAllLanes, largest, distance));
    const float miss =
        loss_ == Loss::kCrossEntropy ? weighted_ * (largest - logit) : (logit - target_) * (logit - target_);
    const float misses = cuda::warp_sum(has_output() ? miss : 0);
    const float log_sum = __logf(cuda::warp_sum(__expf(logit - largest)));
    const auto gradient =
        static_cast<T>(has_output() ? scale_ * logit_gradient(loss_, logit, largest + log_sum, weighted_,
                                                              logits_.channels, batch_rows, mass_)
                                    : 0.0F);
    if (lane < logits_.held.columns()) conv::shared<T>(logits_.held.at(row_, lane)) = gradient;
    if (!publishes) return;
    if (has_output()) logits_.gradients[in_batch_ * logits_.pitch + lane] = gradient;
    // The first of the largest, or lane 0 if all are NaN.
    if (lane != max(__ffs(__ballot_sync(cuda::kAllLanes, logit == largest)) - 1, 0)) return;
    scores[in_batch_] = {
        loss_ == Loss::kCrossEntropy ? misses + mass_ * log_sum : __fdividef(misses, logits_.channels),
        static_cast<double>(target_ == 1)};
  }

 private:
  __device__ bool has_output() const { return lane_index() < logits_.channels; }

  const Values<T>& logits_;
  Loss loss_;
  float scale_;
  int row_;
  int in_batch_;
  float target_;
  float bias_;
  float weighted_;  // the target: see TargetWeights
  float mass_ = 1;
};

}  // namespace nnladder::v4::cnn
