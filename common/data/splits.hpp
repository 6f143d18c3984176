#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder {

// What a path holds. A path with a single split, whatever its name, gives it as `train`.
struct Splits {
  Dataset train;
  std::optional<Dataset> test;
  std::vector<std::string> notes;  // decisions that the user should hear of
};

}  // namespace nnladder
