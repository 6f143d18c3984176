#include <fmt/format.h>

#include <set>

#include "app/commands.hpp"
#include "app/interrupt.hpp"
#include "app/output.hpp"
#include "common/workflow/outputs.hpp"
#include "common/workflow/training.hpp"
#include "common/workflow/verdict.hpp"

namespace nnladder {
namespace {

using Setting = Search::Setting;

// Its values of those other options that the grid varies.
std::vector<GridValue> other_values(const Setting& setting, const SweepGrid& grid) {
  std::vector<GridValue> values;
  for (std::size_t i = 0; i < grid.others.size(); ++i) {
    if (grid.others[i].size() > 1) values.push_back(grid.others[i][setting.picks[i]]);
  }
  return values;
}

Json to_json(const Setting& setting, const SweepGrid& grid, bool classes) {
  Json others = Json::object();
  for (const GridValue& value : other_values(setting, grid)) others[value.flag] = value.text;
  const Recipe& recipe = setting.recipe();
  Json runs = Json::array();
  for (const auto& [fold, run] : setting.runs) {
    runs.push_back({{"seed", run.recipe.seed},
                    {"fold", fold + 1},
                    {"validation", run.validation ? to_json(*run.validation, classes) : Json()},
                    {"score", run.validation ? Json(run.score) : Json()},
                    {"diverged", run.divergence ? Json(with_flags(*run.divergence)) : Json()}});
  }
  return {{"model", setting.model},
          {"optimizer", name_of(recipe.optimizer)},
          {"batch", recipe.batch},
          {"lr", recipe.rate},
          {"momentum", is_adam(recipe.optimizer) ? 0 : recipe.momentum},
          {"weight_decay", recipe.weight_decay},
          {"options", others},
          {"mean", setting.all_diverged() ? Json() : Json(setting.mean)},
          {"spread", setting.all_diverged() ? Json() : Json(setting.spread)},
          {"runs", runs}};
}

Json to_json(const Search& search, const std::vector<Setting>& settings, const Options& options,
             bool classes) {
  const Search::Facts& facts = search.facts();
  Json rows = Json::array();
  for (const Setting& setting : settings) rows.push_back(to_json(setting, options.grid, classes));
  return {{"stage", facts.stage},
          {"precision", name_of(facts.precision)},
          {"device", facts.device},
          {"model", settings.front().model},
          {"validation_samples", facts.validation_samples},
          {"metric", name_of(search.metric())},
          {"folds", options.grid.fold_count()},
          {"at_once", facts.at_once},
          {"seconds", facts.seconds},
          {"settings", rows},
          {"best", Json()}};
}

void print_table(const Search& search, const std::vector<Setting>& settings, const Options& options) {
  const Search::Facts& facts = search.facts();
  std::size_t runs = 0;
  for (const Setting& setting : settings) runs += setting.runs.size();
  print_line(fmt::format("{} runs, {} at once, in {}: {} ({}) on {}\n", runs, facts.at_once,
                         describe_seconds(facts.seconds), facts.stage, name_of(facts.precision),
                         facts.device));
  print_line(fmt::format("{:>4}{:>11}{:>7}{:>10}{:>10}{:>14}  validation {} (mean ± standard deviation)",
                         "rank", "optimizer", "batch", "lr", "momentum", "weight decay",
                         name_of(search.metric())));
  int rank = 0;
  for (const Setting& setting : settings) {
    const Recipe& recipe = setting.recipe();
    std::string result = search.metric() == Metric::kAccuracy
                             ? fmt::format("  {:.2f}% ± {:.2f}", 100 * setting.mean, 100 * setting.spread)
                             : fmt::format("  {:.4f} ± {:.4f}", setting.mean, setting.spread);
    if (setting.all_diverged()) result.clear();
    if (setting.diverged > 0)
      result += fmt::format("  {} of {} diverged", setting.diverged, setting.runs.size());
    for (const GridValue& value : other_values(setting, options.grid))
      result += printable(fmt::format("  --{} {}", value.flag, value.text));
    if (options.grid.models.size() > 1) result += "  " + printable(setting.config.model);
    print_line(fmt::format("{:>4}{:>11}{:>7}{:>10g}{:>10g}{:>14g}{}", ++rank, name_of(recipe.optimizer),
                           recipe.batch, recipe.rate, is_adam(recipe.optimizer) ? 0 : recipe.momentum,
                           recipe.weight_decay, result));
  }
}

// Null if it was stopped.
Json train_on_all_rows(const Plan& plan, const Config& config, const Stages& stages, const Options& options,
                       const std::function<bool()>& stop) {
  const std::unique_ptr<Training> training = Training::of(plan, config, stages, print_note);
  if (training->run({{.stop = stop}}) == Ending::kStopped) return {};
  if (!options.save.empty()) training->network().save(options.save);
  const Assessment test = training->assess(*plan.data.test);
  if (!options.json) {
    print_line(fmt::format("\nbest run: rank 1, seed {}, trained again on all {} training samples; test {}",
                           plan.job.recipe.seed, plan.job.data->count, describe(test)));
  }
  if (const auto warning = no_better_than_guessing(plan.job, training->history(), *plan.data.test, test))
    print_note(*warning);
  return {{"seed", plan.job.recipe.seed}, {"samples", plan.job.data->count}, {"test", to_json(test)}};
}

}  // namespace

void sweep_command(const Options& options, const Stages& stages) {
  require_harmless(options.save, "save", options.config);
  Search search(options.config, options.grid, !options.save.empty());
  const SplitData data = load_data(options.config, options.data, stages);
  const bool classes = data.train->has_classes();
  const InterruptFlag interrupt;
  const auto stop = [&] { return interrupt.raised(); };
  std::set<std::string> told;
  const Note tell_once = [&](const Message& note) {
    if (told.insert(note.text()).second) print_note(note);
  };
  search.run(data, stages, tell_once, stop,
             [bar = std::make_shared<ProgressBar>("sweep", search.size())](int done) { bar->show(done); });

  const std::vector<Setting> settings = search.ranked();
  if (settings.empty()) throw Interrupted("stopped before any run had finished");
  if (!options.json) print_table(search, settings, options);
  Json result = to_json(search, settings, options, classes);
  if (!stop()) {
    const Config best = search.with_best_seed(settings.front());
    result["best"] = train_on_all_rows(make_plan(best, data, stages, tell_once), best, stages, options, stop);
  }
  const std::optional<TrainedNetwork>& so_far = search.best_network();
  if (result["best"].is_null() && so_far) so_far->save(options.save);
  if (options.json) print_json(result);
  if (result["best"].is_null())
    throw Interrupted("stopped; the ranking is of the runs that had finished" +
                      (so_far ? ", and " + options.save + " holds the best of them" : ""));
}

}  // namespace nnladder
