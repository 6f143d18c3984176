// The one epoch loop, for every stage and every caller.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/message.hpp"
#include "common/train/engine.hpp"
#include "common/train/scoring.hpp"

namespace nnladder {

struct EpochResult {
  Score total;  // of each batch as it was trained on
  int samples = 0;
  double seconds = 0;
  int steps = 0;  // fewer than an epoch's if it was stopped
  std::optional<Metrics> validation{};

  Metrics metrics() const { return Metrics::of(total, samples); }
};

using History = std::vector<EpochResult>;

double seconds_of(const History& history);

struct Progress {
  int epoch = 0;
  int steps_done = 0;
  std::span<const Score> scores;  // of each step since the last report
};

// Any may be empty. They run on the training thread.
struct Callbacks {
  std::function<void(const Progress&)> progress{};                 // as an epoch starts, and after each span
  std::function<bool()> stop{};                                    // asked after each span
  std::function<void(int epoch, const EpochResult&)> end_epoch{};  // after a whole one
  std::function<bool(int epoch)> is_enough{};  // asked before an epoch; true finishes the run
  double seconds_per_span = 0.1;
};

enum class Ending : std::uint8_t { kFinished, kStopped };

// Trains from where `history` ends to the end of the recipe, and adds to it. Throws Divergence, naming the
// step, if the loss stops being finite; that includes the very last update.
Ending train_epochs(Engine& engine, History& history, const Callbacks& callbacks = {});

// Without a step, it was the last update before a score.
Message divergence_at(Precision precision, int epoch, std::optional<int> step);

// Throws Divergence for a step whose loss was not finite, counted from 0 through the epochs.
[[noreturn]] void diverge_at(const Job& job, std::int64_t step);

// No training loss has seen the last update. These throw Divergence if that one diverged.
void require_finite(const Metrics& of_trained);
void require_finite(Engine& engine);
Metrics evaluate_trained(Engine& engine, const Dataset& data);

}  // namespace nnladder
