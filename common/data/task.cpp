#include "common/data/task.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "common/error.hpp"

namespace nnladder {

Task task_of(std::span<const double> values, const TaskRequest& request, TargetHint hint,
             const std::string& where) {
  constexpr std::size_t kFewValues = 20;
  constexpr std::size_t kManyValues = 100;
  constexpr std::size_t kWellFilled = 5;
  if (std::ranges::any_of(values, [](double value) { return value != std::floor(value); }))
    return Task::kRegression;
  const bool may_be_a_loss =
      request.task == Task::kRegression && hint == TargetHint::kPictures && !request.is_final;
  if (request.task != Task::kUnknown && !may_be_a_loss) return request.task;

  std::map<double, std::size_t> counts;
  for (const double value : values) ++counts[value];
  const double lowest = counts.begin()->first;
  const double range = counts.rbegin()->first - lowest + 1;
  const auto distinct = static_cast<double>(counts.size());
  const bool numbered_classes =
      (lowest == 0 || lowest == 1) && range == distinct &&
      std::ranges::all_of(counts, [](const auto& entry) { return entry.second >= kWellFilled; });
  if (counts.size() <= kFewValues || (numbered_classes && hint != TargetHint::kOtherName))
    return Task::kClasses;
  if (may_be_a_loss) return Task::kRegression;
  if (hint >= TargetHint::kClassName && range <= 4 * distinct) return Task::kClasses;
  const bool are_amounts = counts.size() >= kManyValues && !numbered_classes && hint < TargetHint::kClassName;
  if (are_amounts || 2 * counts.size() > values.size()) return Task::kRegression;
  throw InputError(fmt::format("{}: holds {} different whole numbers; give ", where, counts.size()) +
                   setting("loss") + " mse for a regression, or " + setting("loss") +
                   " cross-entropy if they are classes");
}

}  // namespace nnladder
