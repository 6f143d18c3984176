// Making data as it was read into what a model takes. These throw InputError if it is of another kind.
#pragma once

#include "common/data/schema.hpp"
#include "common/message.hpp"

namespace nnladder {

// The first step, for a table: leaves it with the model's columns, in the model's order and of its kinds.
void take_model_columns(Dataset& data, const Schema& schema, Notes& notes);

void conform(Dataset& data, const Schema& schema);
SharedDataset conformed(SharedDataset data, const Schema& schema);  // itself, if nothing has to change

// The samples of conformed data with a value so far from the training rows' that no answer means anything.
std::vector<int> far_samples(const Dataset& data, const Schema& schema);
std::string describe_far_samples(const Dataset& data, const std::vector<int>& far);

}  // namespace nnladder
