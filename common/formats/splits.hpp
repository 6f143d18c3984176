#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/schema.hpp"
#include "common/data/task.hpp"
#include "common/file.hpp"
#include "common/message.hpp"
#include "common/text.hpp"

namespace nnladder {

struct ReadOptions {
  std::string label{};  // a table's label column: its name, its number from 1, "first" or "last"
  std::vector<std::string> drop{};
  std::string id{};             // the column that names the samples
  std::string group{};          // the column whose values are Dataset::groups
  std::string sample_weight{};  // likewise for Dataset::weights
  TaskRequest task{};
  bool needs_targets = true;
  Overrides overrides{};

  std::optional<Schema> like{};    // of the model, or the other data, that this has to match
  bool prepares_pictures = false;  // as `like` wants them, beyond resizing

  Conventions conventions() const { return like ? like->conventions : Conventions(); }
  ReadOptions with_task_of(const Dataset& train) const {
    ReadOptions options = *this;
    options.task = {train.has_classes() ? Task::kClasses : Task::kRegression, true};
    return options;
  }
  ReadOptions matching(const Schema& schema) const {
    ReadOptions options = *this;
    options.task = {schema.classes.empty() ? Task::kRegression : Task::kClasses, true};
    options.like = schema;
    return options;
  }
};

// What a path holds. A path with a single split, whatever its name, gives it as `train`.
struct Splits {
  Dataset train;
  std::optional<Dataset> test;
  Notes notes;
};

// EMNIST stores its images column by column.
inline bool is_emnist(const Path& file) { return lowercase(file.filename().string()).starts_with("emnist"); }

}  // namespace nnladder
