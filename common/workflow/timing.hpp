// Timing stages that differ in speed by five orders of magnitude, each within a budget.
#pragma once

#include "common/train/stage.hpp"

namespace nnladder {

// The seconds of an epoch's first step, after taking it once to warm up. The engine's state moves on.
double time_one_step(Engine& engine);

// The job itself, or the job with a smaller batch if one step on this stage would take longer than
// `seconds`. Only a stage that works by sample gets one: its time a sample stays about the same.
Job with_affordable_steps(const Stage& stage, Job job, const State& start, double seconds);

struct TimedRun {
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  double seconds = 0;
  bool complete = false;  // all the recipe's epochs
};

// Trains from the engine's present state until the recipe ends or about `seconds` have passed.
TimedRun train_within(Engine& engine, double seconds);

}  // namespace nnladder
