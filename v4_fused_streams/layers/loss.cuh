// The turn from forward to backward: softmax, loss and the loss's gradient in one kernel.
#pragma once

#include "common/cuda/ptx/griddepcontrol.cuh"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/tiles/rows.cuh"

namespace nnladder::v4 {

struct LossTask {
  Criterion criterion;
  int rows;
  const float* targets;  // [rows][outputs]
  const StepSettings* settings;
  Score* scores;         // [rows]
  float* logits;         // [rows][outputs]; not null means inference: write these and do nothing else
  const float* weights;  // [rows], or null

  template <class Row, class T, class Targets>
  __device__ RowLoss<Row, Targets> row_loss(int row, int outputs, const Targets& of_row) const {
    return {criterion.loss, outputs,
            of_row,         criterion.weights_in(*settings, weights, min(row, rows - 1)),
            rows,           settings->scale<T>()};
  }
};

constexpr int kRowsPerBlock = 2;  // few, so that a small batch spreads over many SMs

// A warp owns one row of the last fused layer's output.
template <class T>
__global__ void loss_kernel(LossTask task, int outputs, PassBack<T> last) {
  const int row = cuda::warp_index();
  cuda::await_previous_kernel();
  if (row >= task.rows) return;
  const T* logits = last.output + row * last.columns;
  if (task.logits != nullptr) {
    return cuda::LongRow::for_own(
        outputs, [&](int i, int) { task.logits[row * outputs + i] = static_cast<float>(logits[i]); });
  }
  auto loss = task.row_loss<cuda::LongRow, T>(row, outputs, task.targets + row * outputs);
  loss.softmax(logits);
  loss.write_score(logits, task.scores + row);
  for (int first = cuda::lane_index() * 4; first < outputs; first += cuda::kWarp * 4) {
    Quad gradients[1];
    unrolled<4>([&](int j) { gradients[0][j] = loss.gradient(logits, first + j, first + j); });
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
