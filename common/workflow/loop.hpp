// The epoch loop and evaluation, the same for every stage.
#pragma once

#include <functional>
#include <vector>

#include "common/train/engine.hpp"

namespace nnladder {

// Means over samples.
struct Metrics {
  double loss = 0;
  double accuracy = 0;  // meaningless for real-valued targets
};

struct EpochResult {
  Score total;  // of each batch as it was trained on
  int samples = 0;
  double seconds = 0;
  int steps = 0;  // fewer than an epoch's if it was stopped

  Metrics metrics() const { return {total.loss / samples, total.correct / samples}; }
};

// Is told how many of the epoch's steps are done, about every `seconds_per_span`, and returns whether to go
// on.
using Progress = std::function<bool(int steps_done)>;

// Throws Divergence, naming the step, if the loss stops being finite.
EpochResult train_epoch(Engine& engine, int epoch, const Progress& progress = {},
                        const EpochResult& so_far = {}, double seconds_per_span = 0.1);

// [sample][output]
std::vector<double> logits_of(Engine& engine, const Dataset& data);

Metrics metrics_of(std::span<const double> logits, const Dataset& data, Loss loss);
Metrics evaluate(Engine& engine, const Dataset& data);

// Also throws Divergence, which no training loss shows if it came with the very last update.
Metrics evaluate_trained(Engine& engine, const Dataset& data);

}  // namespace nnladder
