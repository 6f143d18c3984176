// Keeps FP16's gradients inside its range, without changing the function that is computed.
//
// The gradient of a batch's mean loss is tiny, so the loss kernel multiplies it by a power of two, and the
// update divides by that again. The factor makes one sample's full miss about 1,024 whatever the batch. That
// leaves room for gradients to grow 64 times on their way back, and to shrink 16 million times before they
// lose a bit.
//
// One may still overflow. The usual answer is to skip the step, but the update is fused: a layer's weights
// change before the gradients of the layers below it exist. So steps run on trial. A copy of the state is
// kept, and they count only if every weight is finite afterwards, which an infinite gradient or activation
// never leaves it. Otherwise the copy is put back, and the step at fault is found and run again with a
// smaller factor. No step is skipped, and its factor depends on nothing but the step, so the bits repeat
// however an epoch is cut.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "common/cuda/score_board.hpp"
#include "v4_fused_streams/network/weights.cuh"

namespace nnladder::v4 {

// A thread owns four parameters.
template <class State>
__global__ void copy_state_kernel(State from, State to) {
  const std::size_t i = std::size_t{4} * cuda::thread_index();
  if (i >= from.count) return;
  cuda::store(to.parameters + i, cuda::load<4>(from.parameters + i));
  if (from.first != nullptr) cuda::store(to.first + i, cuda::load<4>(from.first + i));
  if (from.second != nullptr) cuda::store(to.second + i, cuda::load<4>(from.second + i));
}

// Likewise. The verdict travels to the host in a score, which it reads anyway.
template <class State>
__global__ void check_state_kernel(State state, Score* last_step) {
  const std::size_t i = std::size_t{4} * cuda::thread_index();
  if (i >= state.count) return;
  const Quad weights = cuda::load<4>(state.parameters + i);
  if (!std::isfinite(weights[0] + weights[1] + weights[2] + weights[3])) last_step->loss = NAN;
}

class LossScaler {
 public:
  // Enqueues the steps, which leave their totals on the score board.
  using Enqueue = std::function<void(const Span&)>;

  LossScaler(const Job& job, const Weights<Fp16>& weights, const cuda::ScoreBoard& board, cuda::Gpu& gpu)
      : weights_(weights),
        master_(weights.parameters().master),
        kept_(master_.count, weights.parameters().rule.moments, gpu.memory),
        board_(board),
        stream_(gpu.stream),
        for_one_row_(scale_for_one_row(*job.data)) {}

  // A full miss is 1 for a probability, and more for large real targets.
  static float scale_for_one_row(const Dataset& data) {
    return kScaledMiss / std::exp2(std::ceil(std::log2(std::max(1.0F, largest_target(data)))));
  }

  float scale_for(int rows) const {
    return for_one_row_ * backoff_ * static_cast<float>(std::bit_floor<unsigned>(rows));
  }

  // From the first step that no factor saves, such as one whose activations overflow, the losses are NaN. The
  // weights are then those from before it.
  void train(const Span& span, std::span<Score> scores, const Enqueue& enqueue) {
    int done = 0;
    for (int steps = span.steps; done < span.steps && backoff_ >= kLeastBackoff;) {
      steps = std::min(steps, span.steps - done);
      if (stays_finite({span.epoch, span.first_step + done, steps}, scores.subspan(done, steps), enqueue)) {
        done += std::exchange(steps, 2 * steps);
        backoff_ = 1;
      } else if (steps > 1) {
        steps /= 2;
      } else {
        backoff_ /= 16;
      }
    }
    backoff_ = 1;
    std::ranges::fill(scores.subspan(done), Score{NAN, 0});
  }

 private:
  using State = cuda::DeviceState<float>;
  static constexpr float kScaledMiss = 1024;
  static constexpr float kLeastBackoff = 0x1p-24F;

  bool stays_finite(const Span& span, std::span<Score> scores, const Enqueue& enqueue) const {
    copy(master_, kept_);
    enqueue(span);
    cuda::launch({"check_state", 1.0 * master_.count * sizeof(float)}, check_state_kernel<State>, threads(),
                 master_, board_.total_of(span.steps - 1));
    board_.read(scores, stream_);
    if (std::ranges::all_of(scores, [](const Score& score) { return std::isfinite(score.loss); }))
      return true;
    copy(kept_, master_);
    weights_.narrow();
    stream_.synchronize();
    return false;
  }

  void copy(const State& from, const State& to) const {
    const double bytes = 2.0 * from.count * sizeof(float) * (1 + weights_.parameters().rule.moments);
    cuda::launch({"copy_state", bytes}, copy_state_kernel<State>, threads(), from, to);
  }
  cuda::Launch threads() const { return cuda::one_thread_each(master_.count / 4, stream_); }

  const Weights<Fp16>& weights_;
  State master_;
  State kept_;
  const cuda::ScoreBoard& board_;
  const cuda::Stream& stream_;
  float for_one_row_;
  float backoff_ = 1;
};

}  // namespace nnladder::v4
