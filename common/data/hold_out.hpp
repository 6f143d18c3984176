// Setting samples aside. The choice has a fixed seed of its own, so that runs with different seeds, and later
// evaluations, are scored on the same unseen samples. Both parts keep their order.
#pragma once

#include "common/data/schema.hpp"
#include "common/message.hpp"

namespace nnladder {

struct Parts {
  Dataset kept;
  Dataset held;
};

// Holds out `count` random samples, or about so many if copies or groups go with them. By class, each class
// gives its share, and keeps a sample if it can.
Parts hold_out(const Dataset& data, int count, HoldOutRule rule, Notes& notes);

// Samples by their numbers. Some may be in neither part, as the future is in a split by time.
struct ListedSplit {
  std::vector<int> kept;
  std::vector<int> held;
};

Parts hold_out_as_listed(const Dataset& data, const ListedSplit& split);

// Holds out one of `folds` equal parts. Each sample is in one of them, with its copies and its group, and
// each has its share of every class.
Parts hold_out_fold(const Dataset& data, int fold, int folds, Notes& notes);

// `count` such splits. After each `folds` of them, the samples are dealt anew. If there are fewer samples or
// groups than folds, each is a fold.
std::vector<ListedSplit> list_folds(const Dataset& data, int folds, int count);

}  // namespace nnladder
