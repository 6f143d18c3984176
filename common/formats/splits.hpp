#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder {

struct ReadOptions {
  std::string label;        // a table's label column: its name, its number from 1, "first" or "last"
  bool regression = false;  // beside real-valued features, whole numbers are real-valued targets too
  bool needs_targets = true;

  // What is known if the data has to match other data, or a model.
  struct Like {
    std::optional<Shape> shape;
    std::size_t features = 0;
    std::vector<std::string> columns;
    std::string target;
  } like;
};

// What a path holds. A path with a single split, whatever its name, gives it as `train`.
struct Splits {
  Dataset train;
  std::optional<Dataset> test;
  std::vector<std::string> notes;  // decisions that the user should hear of
};

}  // namespace nnladder
