// Each prints its results to standard output, and throws on failure.
#pragma once

#include "app/options.hpp"
#include "common/train/stage.hpp"

namespace nnladder {

void train_command(const Options& options, const Stages& stages);
void evaluate_command(const Options& options, const Stages& stages);
void predict_command(const Options& options, const Stages& stages);
void profile_command(const Options& options, const Stages& stages);
void stages_command(const Options& options, const Stages& stages);
void sweep_command(const Options& options, const Stages& stages);
void compare_command(const Options& options, const Stages& stages);

}  // namespace nnladder
