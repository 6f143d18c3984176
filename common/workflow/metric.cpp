#include "common/workflow/metric.hpp"

#include <fmt/format.h>

#include "common/data/classes.hpp"
#include "common/error.hpp"
#include "common/workflow/loop.hpp"

namespace nnladder {

Metric metric_for(const Plan& plan, std::optional<Metric> asked) {
  const bool has_classes = plan.job.data->has_classes();
  const Metric metric = asked.value_or(has_classes ? Metric::kAccuracy : Metric::kLoss);
  const auto refuse = [&](const std::string& reason) {
    throw InputError(setting("metric") + fmt::format(" {} {}", name_of(metric), reason));
  };
  if (metric != Metric::kLoss && has_classes == (metric == Metric::kRmse))
    refuse(has_classes ? "needs real-valued targets, but these are classes"
                       : "needs classes, but the targets are real numbers");
  if (metric != Metric::kAuc) return metric;
  if (const auto classes = classes_in_use(*plan.validation); classes.size() < 2)
    refuse(fmt::format("needs two classes among the validation samples, but all are '{}'", classes.front()));
  return metric;
}

double value_of(Metric metric, const Assessment& result) {
  require_finite(result.metrics);
  if (metric == Metric::kAuc && !result.auc)
    throw InputError(setting("metric") +
                     " auc would have to keep too many probabilities; hold out fewer samples");
  const std::array values{result.metrics.loss, result.metrics.accuracy, result.auc.value_or(0),
                          result.log_loss.value_or(0), result.rmse};
  return values.at(static_cast<std::size_t>(metric));
}

double measure(Metric metric, const Plan& plan, Engine& engine, const Metrics& plain) {
  const Loss loss = engine.job().recipe.loss;
  if (metric == Metric::kAccuracy) return plain.accuracy;
  if (metric == Metric::kLoss || (metric == Metric::kLogLoss && loss == Loss::kCrossEntropy))
    return plain.loss;
  return value_of(metric, assess(engine.predictor(), *plan.validation, loss, is_of_probabilities(metric)));
}

}  // namespace nnladder
