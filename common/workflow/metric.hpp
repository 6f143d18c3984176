// What a sweep ranks its runs by.
#pragma once

#include "common/train/names.hpp"
#include "common/workflow/assessment.hpp"
#include "common/workflow/plan.hpp"

namespace nnladder {

enum class Metric : std::uint8_t { kLoss, kAccuracy, kAuc, kLogLoss, kRmse };

constexpr auto names_of(Metric) {
  return std::to_array<std::string_view>({"loss", "accuracy", "auc", "log-loss", "rmse"});
}

inline bool is_better_high(Metric metric) { return metric == Metric::kAccuracy || metric == Metric::kAuc; }

inline bool is_of_probabilities(Metric metric) {
  return metric == Metric::kAuc || metric == Metric::kLogLoss;
}

// Unless one is asked for, it is accuracy, or for real-valued targets the loss. Throws InputError if that
// cannot be measured on the plan's validation samples.
Metric metric_for(const Plan& plan, std::optional<Metric> asked);

// Throws Divergence unless the loss is finite.
double value_of(Metric metric, const Assessment& result);

// Of the engine's weights, on those samples. `plain` is their loss and accuracy there.
double measure(Metric metric, const Plan& plan, Engine& engine, const Metrics& plain);

}  // namespace nnladder
