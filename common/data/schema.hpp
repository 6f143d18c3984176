// What a model has to remember about its training data in order to read new data the same way.
#pragma once

#include <string>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder {

// value -> (value - mean) / deviation, for each column or channel. Empty: no change.
struct Scaling {
  std::vector<double> means;
  std::vector<double> deviations;
};

constexpr Shape kDigitShape{1, 28, 28};

// Whether the samples were prepared as MNIST's digits were, judging by their shape and their empty margins.
bool holds_digits(const Dataset& data);

struct Schema {
  Shape shape;
  bool bytes = true;
  bool digits = false;  // see holds_digits
  std::vector<std::string> classes;
  std::vector<std::string> column_names;
  std::string target_name;
  Scaling features;
  Scaling targets;
};

// With `standardize`, real-valued features and targets get a mean of 0 and a deviation of 1 over `train`.
Schema schema_of(const Dataset& train, bool standardize);

// Makes data as it was read into what the model takes. Throws InputError if it is of another kind.
void conform(Dataset& data, const Schema& schema);
SharedDataset conformed(SharedDataset data, const Schema& schema);  // itself, if nothing has to change

}  // namespace nnladder
