// One small run leaves most of a GPU idle, so a sweep trains as many at once as the stage says will fit.
#pragma once

#include <span>

#include "common/workflow/metric.hpp"

namespace nnladder {

struct SweepRun {
  Recipe recipe;
  std::optional<Metrics> validation{};  // neither is set if it was stopped
  std::optional<Message> divergence{};
  double score = 0;  // by the control's metric, if it was validated
};

struct SweepControl {
  int most_at_once = 1024;
  bool same_start = false;  // all runs begin from the plan's weights
  std::function<bool()> stop = [] { return false; };
  // Told of each run as it ends, with its engine, from any thread but never from two at once.
  std::function<void(const SweepRun&, const Engine&)> ended = [](const SweepRun&, const Engine&) {};
  Note note{};  // hears of the runs that had to leave FP16
  Metric metric = Metric::kLoss;
};

// Trains and validates runs that differ from the plan's only in seed, rate, momentum or weight decay. Returns
// how many trained at once.
int train_side_by_side(const Plan& plan, std::span<SweepRun> runs, const SweepControl& control);

}  // namespace nnladder
