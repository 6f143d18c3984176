// The turn from forward to backward: softmax, loss and the loss's gradient in one kernel.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/cuda/warp_loss.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"

namespace nnladder::v4 {

struct LossTask {
  Loss loss;
  int rows;
  const float* targets;  // [rows][outputs]
  const StepSettings* settings;
  Score* scores;  // [rows]
  float* logits;  // [rows][outputs]; not null means inference: write these and do nothing else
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
  const auto normalizer = cuda::warp_score<float>(task.loss, logit, target, outputs, task.scores + row);
  for (int first = cuda::lane_index() * 4; first < outputs; first += cuda::kWarp * 4) {
    Quad gradients[1] = {};
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = first + j;
      if (i < outputs)
        gradients[0][j] =
            scale * logit_gradient(task.loss, logit(i), normalizer, target(i), outputs, task.rows);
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
