// Samples that were put into a data set more than once. One that is held out while its copy is trained on is
// not unseen, and flatters the score.
#pragma once

#include "common/data/dataset.hpp"
#include "common/message.hpp"

namespace nnladder {

// For each sample, the first one with the same features and targets. It is empty if there are no copies, or
// if rows are equal only because their columns have few values.
std::vector<int> originals_of(const Dataset& data, Notes& notes);

}  // namespace nnladder
