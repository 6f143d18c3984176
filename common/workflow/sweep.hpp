// One small run leaves most of a GPU idle, so a sweep trains as many at once as the stage says will fit.
#pragma once

#include <span>

#include "common/workflow/metric.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {

struct SweepRun {
  Recipe recipe;
  std::optional<Metrics> validation{};  // neither is set if it was stopped
  std::optional<Message> divergence{};
  double score = 0;  // by the control's metric, if it was validated
};

// What a run that has ended leaves, for as long as its listener is being told.
struct SweepOutcome {
  std::string device;
  std::function<TrainedNetwork()> network;
};

struct SweepControl {
  int most_at_once = 1024;
  bool same_start = false;  // all runs begin from the plan's weights
  std::function<bool()> stop = [] { return false; };
  // Told of each run as it ends, from any thread but never from two at once.
  std::function<void(const SweepRun&, const SweepOutcome&)> ended = [](const SweepRun&, const SweepOutcome&) {
  };
  Note note{};  // hears of the runs that had to leave FP16
  Metric metric = Metric::kLoss;
  bool keeps_weights = true;  // else `ended` does not ask for the network
};

// Trains and validates runs that differ from the plan's only in seed, rate, momentum or weight decay. Returns
// how many trained at once.
int train_side_by_side(const Plan& plan, std::span<SweepRun> runs, const SweepControl& control);

struct PlannedRuns {
  const Plan* plan;
  std::span<SweepRun> runs;
};

// The same for plans of an ensemble, or of a stage that has a cohort. Runs of several plans train together.
// An ensemble's run is all its members, with hold-outs of their own.
inline bool sweeps_as_members(const Plan& plan) { return plan.ensemble || plan.stage->make_cohort; }
int sweep_as_members(std::span<const PlannedRuns> all, const Config& config, const Stages& stages,
                     const SweepControl& control);

}  // namespace nnladder
