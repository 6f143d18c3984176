// The loss of one of a team's rows, by a warp whose lane i has output i.
#pragma once

#include "v4_fused_streams/onchip/cnn/held_layer.cuh"

namespace nnladder::v4::cnn {

template <class T>
class RowLoss {
 public:
  // It asks for all that it needs from global memory, but for the sums.
  __device__ RowLoss(const Task<T>& task, const Member& member, int row, const StepSettings* settings)
      : logits_(task.values[task.last + 1]),
        loss_(task.criterion.loss),
        weights_(task.criterion.weights_in(*settings)),
        scale_(settings->scale<T>()),
        row_(row),
        in_batch_(member.first + row),
        target_(has_output() ? task.targets[in_batch_ * logits_.channels + lane_index()] : 0.0F),
        logit_(has_output() ? task.dense[task.last].biases[lane_index()] : -INFINITY) {}

  // Before either of the next two.
  __device__ void take(const PartialSums& sums) {
    if (has_output()) logit_ += sums.at<1>(row_, lane_index())[0];
  }

  __device__ void write_gradient(int batch_rows, bool in_global_memory) const {
    const int lane = lane_index();
    float largest = logit_;
#pragma unroll
    for (int distance = 1; distance < cuda::kWarp; distance *= 2)
      largest = fmaxf(largest, __shfl_xor_sync(cuda::kAllLanes, largest, distance));
    const float normalizer = largest + __logf(cuda::warp_sum(__expf(logit_ - largest)));
    const float total = mass();
    const auto gradient = static_cast<T>(
        has_output() ? scale_ * logit_gradient(loss_, logit_, normalizer, weights_(target_, lane),
                                               logits_.channels, batch_rows, total)
                     : 0.0F);
    if (lane < logits_.held.columns()) conv::shared<T>(logits_.held.at(row_, lane)) = gradient;
    if (in_global_memory && has_output()) logits_.gradients[in_batch_ * logits_.pitch + lane] = gradient;
  }

  __device__ void write_score(Score* scores) const {
    cuda::warp_score<float, Lanes>(
        loss_, [&](int) { return logit_; }, [&](int) { return target_; }, logits_.channels,
        scores + in_batch_, weights_, mass());
  }

 private:
  using Lanes = cuda::OneEach<kMostOutputs>;

  __device__ bool has_output() const { return lane_index() < logits_.channels; }
  __device__ float mass() const {
    return cuda::warp_mass<Lanes>(weights_, [&](int) { return target_; }, logits_.channels);
  }

  const Values<T>& logits_;
  Loss loss_;
  TargetWeights<float> weights_;
  float scale_;
  int row_;
  int in_batch_;
  float target_;
  float logit_;  // at first its bias alone
};

}  // namespace nnladder::v4::cnn
