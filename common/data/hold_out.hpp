// Setting samples aside. The choice has a fixed seed of its own, so that runs with different seeds, and later
// evaluations, are scored on the same unseen samples. Both parts keep their order.
#pragma once

#include "common/data/dataset.hpp"

namespace nnladder {

struct Parts {
  Dataset kept;
  Dataset held;
};

// Holds out `count` random samples. With `by_class`, each class gives its share, and keeps a sample if it
// can. Without, the choice is the first release's, on which its checkpoints depend.
Parts hold_out(const Dataset& data, int count, bool by_class);

// Holds out one of `folds` equal parts. Each sample is in one of them, and each has its share of every class.
Parts hold_out_fold(const Dataset& data, int fold, int folds);

}  // namespace nnladder
