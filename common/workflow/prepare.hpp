// From samples as they were read to samples as the model takes them.
#pragma once

#include "common/workflow/plan.hpp"

namespace nnladder {

// Cuts plan.data as `config` says, fits the preprocessor to the training rows that remain, and applies it.
// Sets plan.schema and plan.validation, and adds notes. `config` has its model resolved.
void prepare_data(Plan& plan, const Config& config, const WeightsFile* weights);

// Leaves the samples of far_samples out of data that is to be scored, and names them.
SharedDataset without_far_samples(SharedDataset data, const Schema& schema, Notes& notes);

}  // namespace nnladder
