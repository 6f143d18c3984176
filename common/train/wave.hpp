#pragma once

#include "common/train/engine.hpp"

namespace nnladder {

// Runs of one job that take their steps in the same launches, so that one host thread keeps the whole card
// busy. Their recipes may differ in seed, rate, momentum and weight decay. Each gives the bits that it would
// alone.
class Wave {
 public:
  // That may be enqueued between two waits.
  static constexpr int kMostSteps = 1 << 14;

  struct Run {
    Recipe recipe;
    const State* start;
  };

  Wave() = default;
  virtual ~Wave() = default;
  Wave(const Wave&) = delete;
  Wave& operator=(const Wave&) = delete;

  // Replaces the runs that it had.
  virtual void load(std::span<const Run> runs) = 0;
  virtual void enqueue(const Span& span) = 0;
  // For each run, the first step of all so far whose loss was not finite, counted through the epochs.
  virtual std::vector<std::optional<std::int64_t>> wait() = 0;
  // After a wait: an engine with that run's weights, to score and to read, until the next call on any wave.
  virtual Engine& engine_with(int run) = 0;
};

}  // namespace nnladder
