#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "common/error.hpp"
#include "common/workflow/scorer.hpp"

namespace nnladder {
namespace {

void print_classes(const Assessment& result, const std::vector<std::string>& names) {
  constexpr std::size_t kMostClassesPrinted = 30;
  const std::size_t shown = names.size() <= kMostClassesPrinted ? names.size() : 0;
  fmt::print("\n{:<16}{:>8}{:>10}{}", "class", "samples", "accuracy", shown > 0 ? "  taken for:" : "");
  for (std::size_t c = 0; c < shown; ++c) fmt::print("{:>7.6}", printable(names[c]));
  for (std::size_t c = 0; c < names.size(); ++c) {
    const auto [samples, correct] = result.classes[c];
    fmt::print("\n{:<16}{:>8}{:>10}{}", printable(names[c]), samples,
               samples > 0 ? fmt::format("{:.2f}%", 100.0 * correct / samples) : "-",
               std::string(shown > 0 ? 12 : 0, ' '));
    for (std::size_t other = 0; other < shown; ++other) fmt::print("{:>7}", result.confusion[c][other]);
  }
  fmt::print("\n");
}

Json to_json(const Assessment& result, const Scorer& scorer) {
  const TrainedNetwork& network = scorer.network();
  Json json = {{"stage", scorer.stage()},
               {"precision", name_of(scorer.precision())},
               {"model", network.model.text()},
               {"samples", result.samples}};
  json.update(to_json(result.metrics, network.has_classes()));
  if (!network.has_classes()) {
    json["rmse"] = result.rmse;
    return json;
  }
  for (std::size_t c = 0; c < result.classes.size(); ++c) {
    const auto [samples, correct] = result.classes[c];
    json["classes"].push_back({{"label", network.schema.classes[c]},
                               {"samples", samples},
                               {"accuracy", samples > 0 ? Json(1.0 * correct / samples) : Json()}});
  }
  json["confusion"] = result.confusion.empty() ? Json() : Json(result.confusion);
  return json;
}

}  // namespace

void evaluate_command(const Options& options, const Stages& stages) {
  const Config& config = options.config;
  if (config.weights.empty()) throw InputError("evaluate needs --weights FILE");
  const WeightsFile file(config.weights);
  SharedDataset data = share(read_labelled(options.data.path, options.data.reading.label, file));
  const Scorer scorer(std::make_shared<TrainedNetwork>(TrainedNetwork::from(file, config.model, *data)),
                      config.placement, stages);
  const Assessment result = scorer.assess(std::move(data), config.recipe.loss);

  if (options.json) return print_json(to_json(result, scorer));
  const TrainedNetwork& network = scorer.network();
  fmt::print("{} samples  {}\n", result.samples, describe(result.metrics, network.has_classes()));
  if (network.has_classes()) return print_classes(result, network.schema.classes);
  fmt::print("root mean square error {:.6g}, in the target's units\n", result.rmse);
}

}  // namespace nnladder
