// Proves that two engines compute the same function: record what each does with a job, then compare.
#pragma once

#include <string>
#include <vector>

#include "common/train/engine.hpp"

namespace nnladder {

struct Trace {
  std::vector<double> logits;        // of the training data, before any step
  std::vector<double> losses;        // of each step
  std::vector<double> first_update;  // the change in the parameters after one step
  std::vector<double> whole_update;  // and after all of them
  std::vector<double> parameters;    // at the end
  std::vector<double> correct;       // samples classified right in each step

  bool operator==(const Trace&) const = default;
};

// Runs the first `steps` steps of the engine's job from `start`, across epochs if need be.
void run_steps(Engine& engine, const State& start, int steps, std::vector<Score>& scores);

Trace record_trace(Engine& engine, const State& start, int steps);

// Bounds on relative_error.
struct Tolerance {
  double forward;  // logits and losses
  double update;   // each tensor's update
};

// docs/validation.md derives these.
Tolerance tolerance_for(Precision precision, const Model& model);

// One line for each quantity that is out of bounds.
std::vector<std::string> disagreements(const Trace& actual, const Trace& reference, const Model& model,
                                       const Tolerance& tolerance);

}  // namespace nnladder
