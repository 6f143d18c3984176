// Setting samples aside. The choice has a fixed seed of its own, so that runs with different seeds, and later
// evaluations, are scored on the same unseen samples. Both parts keep their order.
#pragma once

#include "common/data/dataset.hpp"

namespace nnladder {

// Moves `count` random samples out of `data`. With `by_class`, each class gives its share, and keeps a sample
// if it can. Without, the choice is the first release's, on which its checkpoints depend.
Dataset hold_out(Dataset& data, int count, bool by_class);

// Moves one of `folds` equal parts out of `data`. Each sample is in one of them, and each has its share of
// every class.
Dataset hold_out_fold(Dataset& data, int fold, int folds);

}  // namespace nnladder
