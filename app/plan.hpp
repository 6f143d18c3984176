#pragma once

#include <memory>
#include <optional>

#include "app/options.hpp"
#include "common/train/stage.hpp"

namespace nnladder {

// A job with everything that it needs, made from the flags.
struct Plan {
  std::unique_ptr<Dataset> train;  // job.data points here
  Dataset test;
  std::optional<Dataset> validation;
  Job job;
  State start;
  double load_seconds = 0;
  double device_seconds = 0;  // opening the GPU, which overlaps with loading
};

Plan make_plan(const Options& options, const Stages& stages);

// Chooses the stage, sets the job's precision, and says on standard error if a faster one was passed over.
const Stage& choose_for(Job& job, const Options& options, const Stages& stages);

void save_trained(const Path& path, const Engine& engine, const Plan& plan);

}  // namespace nnladder
