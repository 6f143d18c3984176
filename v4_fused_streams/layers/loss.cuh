// The turn from forward to backward: softmax, loss and the loss's gradient in one kernel.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/cuda/warp_loss.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4 {

struct LossTask {
  Criterion criterion;
  int rows;
  const float* targets;  // [rows][outputs]
  const StepSettings* settings;
  Score* scores;  // [rows]
  float* logits;  // [rows][outputs]; not null means inference: write these and do nothing else
};

// The loss of one row, by a warp or a part of one: see warp_loss.cuh.
template <class Lanes>
class WarpLoss {
 public:
  template <class Logit, class Target>
  __device__ WarpLoss(const LossTask& task, Score* score, int outputs, const Logit& logit,
                      const Target& target)
      : task_(task),
        outputs_(outputs),
        weights_(task.criterion.weights_in(*task.settings)),
        mass_(cuda::warp_mass<Lanes>(weights_, target, outputs)),
        normalizer_(cuda::warp_score<float, Lanes>(task.criterion.loss, logit, target, outputs, score,
                                                   weights_, mass_)) {}

  __device__ float gradient(int output, float logit, float target) const {
    return logit_gradient(task_.criterion.loss, logit, normalizer_, weights_(target, output), outputs_,
                          task_.rows, mass_);
  }

 private:
  const LossTask& task_;
  int outputs_;
  TargetWeights<float> weights_;
  float mass_;
  float normalizer_;
};

constexpr int kRowsPerBlock = 2;  // few, so that a small batch spreads over many SMs

// A warp owns one row of the last fused layer's output.
template <class T>
__global__ void loss_kernel(LossTask task, int outputs, PassBack<T> last) {
  const int row = cuda::warp_index();
  cuda::await_previous_kernel();
  if (row >= task.rows) return;
  const auto logit = [&](int i) { return static_cast<float>(last.output[row * last.columns + i]); };
  const auto target = [&](int i) { return task.targets[row * outputs + i]; };
  if (task.logits != nullptr) {
    for (int i = cuda::lane_index(); i < outputs; i += cuda::kWarp) task.logits[row * outputs + i] = logit(i);
    return;
  }
  const float scale = task.settings->scale<T>();
  const WarpLoss<cuda::WholeWarp> row_loss(task, task.scores + row, outputs, logit, target);
  for (int first = cuda::lane_index() * 4; first < outputs; first += cuda::kWarp * 4) {
    Quad gradients[1] = {};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = first + j;
      if (i < outputs) gradients[0][j] = scale * row_loss.gradient(i, logit(i), target(i));
    }
    last.store(row, first, last.fetch(row, first), gradients);
  }
}

template <class T>
void loss(const LossTask& task, const FusedLayer<T>& last, const StreamContext& context) {
  cuda::launch({"loss", 1.0 * task.rows * last.out.channels * (2 * sizeof(T) + sizeof(float))},
               loss_kernel<T>,
               context.launch(ceil_div(task.rows, kRowsPerBlock), kRowsPerBlock * cuda::kWarp), task,
               last.out.channels, PassBack<T>(last, last.out.pitch));
}

}  // namespace nnladder::v4
