#pragma once

#include <memory>
#include <optional>

#include "app/options.hpp"
#include "common/train/stage.hpp"
#include "common/workflow/checkpoint.hpp"

namespace nnladder {

// A job with everything that it needs, made from the flags.
struct Plan {
  std::unique_ptr<Dataset> train;  // job.data points here
  Dataset test;
  std::optional<Dataset> validation;
  Schema schema;
  Job job;
  State start;
  std::optional<RunRecord> resumed;
  std::vector<std::string> notes;
  double load_seconds = 0;
  double device_seconds = 0;  // opening the GPU, which overlaps with loading
};

// From data that is already loaded, and the file of --weights or --resume.
Plan plan_for(const Options& options, TrainingData data, const std::optional<WeightsFile>& weights);

// Loads what the flags name, and prints the notes.
Plan make_plan(const Options& options, const Stages& stages);

// Chooses the stage, sets the job's precision, and says on standard error if a faster one was passed over.
const Stage& choose_for(Job& job, const Options& options, const Stages& stages);

// The model that --model names, or else the file. A preset ends in `outputs` units.
Model model_for(const std::string& flag, const WeightsFile* weights, const Shape& input, int outputs);

void save_trained(const Path& path, const Engine& engine, const Plan& plan);

}  // namespace nnladder
