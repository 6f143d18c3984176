// Scores samples that are on the GPU already. Only each batch's total comes back.
#pragma once

#include "common/cuda/row_loss.cuh"
#include "common/cuda/score_board.hpp"
#include "v4_fused_streams/network/inputs.cuh"
#include "v4_fused_streams/network/network.cuh"

namespace nnladder::v4 {

constexpr int kFewSamples = 4;  // as many as the epoch loop scores, to tell whether the last step diverged

// A warp owns one row, and computes in Real.
template <class Real>
__global__ void score_kernel(Loss loss, const float* logits, const float* targets, int rows, int outputs,
                             Score* scores) {
  const int row = cuda::warp_index();
  if (row >= rows) return;
  cuda::LongRowLoss<Real> row_loss(loss, outputs, targets + row * outputs);
  row_loss.softmax(logits + row * outputs);
  row_loss.write_score(logits + row * outputs, scores + row);
}

template <class T>
class Validator {
 public:
  Validator(const Job& job, int most_samples, const Weights<T>& weights, const Kernels<T>& kernels,
            cuda::Gpu& gpu)
      : stream_(gpu.stream),
        loss_(job.recipe.loss),
        outputs_(job.model.outputs()),
        rows_(weights.layout().rows_within(kMostValues, std::min(most_samples, kMostRows))),
        network_(weights.setup(rows_, job.precision, false),
                 lower(weights.setup(rows_, job.precision, false), kernels), {}),
        batch_(Inputs<T>::make(weights, rows_, gpu.memory)),
        logits_(gpu.memory.zeros<float>(static_cast<std::size_t>(rows_) * outputs_)),
        scores_(rows_, 1, ceil_div(most_samples, rows_), gpu.memory) {}

  Metrics metrics_on(const Samples& on_device, int count) const {
    return score(count, [&](const Batch& batch) { batch_->gather(on_device, batch, stream_); });
  }

  // Has CUDA load the kernels for that many samples.
  void warm_up(int count) const {
    batch_->load_kernel();
    score(count, [](const Batch& /*batch*/) {});
  }

 private:
  static constexpr int kMostRows = 2048;
  static constexpr std::size_t kMostValues = std::size_t{1} << 23U;

  template <class Gather>
  Metrics score(int count, const Gather& gather) const {
    std::vector<Score> totals(ceil_div(count, rows_));
    network_.refresh();
    for (int i = 0, first = 0; first < count; ++i, first += rows_) {
      const int rows = std::min(rows_, count - first);
      gather({Shuffle(), first, rows});
      network_.infer(DeviceBatch<T>{.inputs = batch_->values(0), .rows = rows, .logits = logits_});
      cuda::launch({"score", 2.0 * rows * outputs_ * sizeof(float)}, score_kernel<double>,
                   cuda::one_thread_each(static_cast<std::size_t>(rows) * cuda::kWarp, stream_), loss_,
                   logits_, batch_->targets(0), rows, outputs_, scores_.samples_of(0));
      scores_.add_up(rows, i, stream_);
    }
    scores_.read(totals, stream_);
    Score total;
    for (const Score& part : totals) total += part;
    return Metrics::of(total, count);
  }

  const cuda::Stream& stream_;
  Loss loss_;
  int outputs_;
  int rows_;
  Network<T> network_;
  std::unique_ptr<const Inputs<T>> batch_;
  float* logits_;
  cuda::ScoreBoard scores_;
};

}  // namespace nnladder::v4
