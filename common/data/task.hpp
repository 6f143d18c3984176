// Whether numbers are class labels or a real-valued target.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace nnladder {

enum class Task : std::uint8_t { kUnknown, kClasses, kRegression };

// What else speaks for classes.
enum class TargetHint : std::uint8_t {
  kOtherName,  // a column called "age", say
  kNone,
  kClassName,  // a column called "label"
  kPictures,
};

// What the user or a model has settled. A model's is final. A user's MSE on pictures' classes is a loss for
// those.
struct TaskRequest {
  Task task = Task::kUnknown;
  bool is_final = false;
};

// Throws InputError, naming `where`, if both readings are plausible.
Task task_of(std::span<const double> values, const TaskRequest& request, TargetHint hint,
             const std::string& where);

}  // namespace nnladder
