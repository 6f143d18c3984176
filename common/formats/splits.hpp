#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/schema.hpp"
#include "common/message.hpp"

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

// For data that has to match a model.
inline ReadOptions reading_for(const Schema& schema, std::string label = "") {
  return {
      std::move(label),
      schema.classes.empty(),
      true,
      {schema.shape, static_cast<std::size_t>(schema.shape.size()), schema.column_names, schema.target_name}};
}

// What a path holds. A path with a single split, whatever its name, gives it as `train`.
struct Splits {
  Dataset train;
  std::optional<Dataset> test;
  Notes notes;
};

}  // namespace nnladder
