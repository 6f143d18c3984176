#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/trained.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

using Confusion = std::vector<std::vector<int>>;  // [true][predicted]
constexpr std::size_t kMostClassesPrinted = 30;
constexpr std::size_t kMostClassesCounted = 2000;

void report_classes(const Dataset& data, const std::vector<double>& logits, const Options& options,
                    Json& result) {
  const std::size_t classes = data.classes.size();
  std::vector<int> samples(classes);
  std::vector<int> correct(classes);
  Confusion confusion(classes <= kMostClassesCounted ? classes : 0, std::vector<int>(classes));
  for (int sample = 0; sample < data.count; ++sample) {
    const int truth = data.labels[sample];
    const int predicted = index_of_largest(&logits[sample * classes], static_cast<int>(classes));
    ++samples[truth];
    correct[truth] += static_cast<int>(predicted == truth);
    if (!confusion.empty()) ++confusion[truth][predicted];
  }
  for (std::size_t c = 0; c < classes; ++c) {
    result["classes"].push_back(
        {{"label", data.classes[c]},
         {"samples", samples[c]},
         {"accuracy", samples[c] > 0 ? Json(1.0 * correct[c] / samples[c]) : Json()}});
  }
  result["confusion"] = confusion.empty() ? Json() : Json(confusion);
  if (options.json) return;

  const std::size_t shown = classes <= kMostClassesPrinted ? classes : 0;
  fmt::print("\n{:<16}{:>8}{:>10}{}", "class", "samples", "accuracy", shown > 0 ? "  taken for:" : "");
  for (std::size_t c = 0; c < shown; ++c) fmt::print("{:>7.6}", printable(data.classes[c]));
  for (std::size_t c = 0; c < classes; ++c) {
    fmt::print("\n{:<16}{:>8}{:>10}{}", printable(data.classes[c]), samples[c],
               samples[c] > 0 ? fmt::format("{:.2f}%", 100.0 * correct[c] / samples[c]) : "-",
               std::string(shown > 0 ? 12 : 0, ' '));
    for (std::size_t other = 0; other < shown; ++other) fmt::print("{:>7}", confusion[c][other]);
  }
  fmt::print("\n");
}

double root_mean_square_error(const Dataset& data, const std::vector<double>& logits,
                              const Scaling& scaling) {
  double sum = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) {
    const double unit = scaling.deviations.empty() ? 1 : scaling.deviations[i % scaling.deviations.size()];
    sum += std::pow((logits[i] - data.targets[i]) * unit, 2);
  }
  return std::sqrt(sum / static_cast<double>(logits.size()));
}

}  // namespace

void evaluate_command(const Options& options, const Stages& stages) {
  if (options.weights.empty()) throw InputError("evaluate needs --weights FILE");
  const WeightsFile file(options.weights);
  const std::optional<Schema>& schema = file.schema();
  ReadOptions reading = schema ? schema->read_options() : ReadOptions();
  reading.label = options.data.reading.label;
  reading.regression = reading.regression || (!schema && file.outputs() == 1);
  Dataset data = load_test_data(options.data.path, reading);
  const Trained trained = Trained::from(file, options.model, data);
  conform(data, trained.schema);
  if (data.outputs() != trained.model.outputs()) {
    throw InputError(fmt::format("the model has {} outputs, but the data has {} targets",
                                 trained.model.outputs(), data.outputs()));
  }

  const std::vector<double> logits = trained.logits(data, options, stages);
  const Loss usual = data.has_classes() && !trained.ends_in_softmax() ? Loss::kCrossEntropy : Loss::kMse;
  const Metrics metrics = metrics_of(logits, data, data.has_classes() ? options.loss.value_or(usual) : usual);
  Json result = {{"model", trained.model.text()}, {"samples", data.count}};
  result.update(to_json(metrics, data));
  if (!options.json) fmt::print("{} samples  {}\n", data.count, describe(metrics, data));
  if (data.has_classes()) {
    report_classes(data, logits, options, result);
  } else {
    result["rmse"] = root_mean_square_error(data, logits, trained.schema.targets);
    if (!options.json)
      fmt::print("root mean square error {:.6g}, in the target's units\n", result["rmse"].get<double>());
  }
  if (options.json) print_json(result);
}

}  // namespace nnladder
