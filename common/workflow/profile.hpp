#pragma once

#include "common/workflow/plan.hpp"

namespace nnladder {

// The kernels of a job's first steps.
struct Profile {
  std::string device;
  int steps = 0;
  Peaks peaks;
  std::vector<KernelRow> rows;
  std::vector<Activity> timeline;  // if asked for
  double kernel_seconds = 0;       // of all rows
  double step_seconds = 0;         // with nobody watching
};

Profile profile_of(const Plan& plan, std::optional<int> steps, bool with_timeline);

}  // namespace nnladder
