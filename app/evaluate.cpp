#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "common/error.hpp"
#include "common/workflow/scorer.hpp"

namespace nnladder {
namespace {

std::string percent(const std::optional<double>& ratio) {
  return ratio ? fmt::format("{:.2f}%", 100 * *ratio) : "-";
}
Json or_null(const std::optional<double>& ratio) { return ratio ? Json(*ratio) : Json(); }

void print_classes(const Assessment& result, const std::vector<std::string>& names) {
  constexpr std::size_t kMostClassesPrinted = 30;
  constexpr const char* kRow = "\n{:<16}{:>8}{:>11}{:>9}{:>9}{}";
  const std::size_t shown = names.size() <= kMostClassesPrinted ? names.size() : 0;
  fmt::print(kRow, "class", "samples", "precision", "recall", "F1", shown > 0 ? "  taken for:" : "");
  for (std::size_t c = 0; c < shown; ++c) fmt::print("{:>7.6}", printable(names[c]));
  for (std::size_t c = 0; c < names.size(); ++c) {
    const Assessment::OfClass& one = result.classes[c];
    fmt::print(kRow, printable(names[c]), one.samples, percent(one.precision()), percent(one.recall()),
               percent(one.f1()), std::string(shown > 0 ? 12 : 0, ' '));
    for (std::size_t other = 0; other < shown; ++other) fmt::print("{:>7}", result.confusion[c][other]);
  }
  const auto [precision, recall, f1] = result.averages();
  fmt::print(kRow, "macro average", "", percent(precision), percent(recall), percent(f1), "\n");
}

Json to_json(const Assessment& result, const Scorer& scorer, bool is_test_split) {
  const TrainedNetwork& network = scorer.network();
  Json json = {{"stage", scorer.stage()},
               {"precision", name_of(scorer.precision())},
               {"model", network.model().text()},
               {"scored", is_test_split ? "test split" : "all"},
               {"samples", result.samples}};
  json.update(to_json(result));
  if (!network.has_classes()) return json;
  const auto [precision, recall, f1] = result.averages();
  json["log_loss"] = or_null(result.log_loss);
  json["auc"] = or_null(result.auc);
  json["macro"] = {{"precision", precision}, {"recall", recall}, {"f1", f1}};
  for (std::size_t c = 0; c < result.classes.size(); ++c) {
    const Assessment::OfClass& one = result.classes[c];
    json["classes"].push_back({{"label", network.schema.classes[c]},
                               {"samples", one.samples},
                               {"accuracy", or_null(one.recall())},
                               {"precision", or_null(one.precision())},
                               {"recall", or_null(one.recall())},
                               {"f1", or_null(one.f1())}});
  }
  json["confusion"] = result.confusion.empty() ? Json() : Json(result.confusion);
  return json;
}

}  // namespace

void evaluate_command(const Options& options, const Stages& stages) {
  const Config& config = options.config;
  if (config.weights.empty()) throw InputError("evaluate needs --weights FILE");
  const WeightsFile file(config.weights);
  Notes notes;
  auto [data, is_test_split] = read_labelled({{options.data.path},
                                              options.data.reading.label,
                                              options.inputs.raw,
                                              "",
                                              options.data.reading.overrides},
                                             file, config.model, notes);
  const Scorer scorer(
      std::make_shared<TrainedNetwork>(TrainedNetwork::from(file, config.model, data, config.normalize)),
      config.placement, stages, config.test_views);
  const Assessment result = scorer.assess(share(std::move(data)), config.recipe.loss, notes);
  print_notes(notes);

  if (options.json) return print_json(to_json(result, scorer, is_test_split));
  fmt::print(fmt::runtime(is_test_split ? "scoring the test split of {}\n"
                                        : "scoring all of {}, with any samples that were trained on\n"),
             printable(options.data.path));
  fmt::print("{} samples  {}\n", result.samples, describe(result));
  if (result.log_loss)
    fmt::print("log loss {:.4f}  AUC {}\n", *result.log_loss,
               result.auc ? fmt::format("{:.4f}", *result.auc) : "-");
  if (scorer.network().has_classes()) print_classes(result, scorer.network().schema.classes);
}

}  // namespace nnladder
