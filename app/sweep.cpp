#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "common/workflow/training.hpp"

namespace nnladder {
namespace {

Json to_json(const Sweep::Setting& setting, bool classes) {
  const Recipe& recipe = setting.runs.front().recipe;
  const bool any = setting.diverged < static_cast<int>(setting.runs.size());
  Json runs = Json::array();
  for (const Sweep::Run& run : setting.runs) {
    runs.push_back({{"seed", run.recipe.seed},
                    {"validation", run.divergence ? Json() : to_json(run.validation, classes)},
                    {"diverged", run.divergence ? Json(with_flags(*run.divergence)) : Json()}});
  }
  return {{"lr", recipe.rate},
          {"momentum", recipe.momentum},
          {"weight_decay", recipe.weight_decay},
          {"mean", any ? Json(setting.mean) : Json()},
          {"spread", any ? Json(setting.spread) : Json()},
          {"runs", runs}};
}

void print_table(const std::vector<Sweep::Setting>& settings, bool classes) {
  fmt::print("{:>4}{:>10}{:>10}{:>14}  validation {} (mean ± standard deviation)\n", "rank", "lr", "momentum",
             "weight decay", classes ? "accuracy" : "loss");
  int rank = 0;
  for (const Sweep::Setting& setting : settings) {
    const Recipe& recipe = setting.runs.front().recipe;
    std::string result = classes ? fmt::format("  {:.2f}% ± {:.2f}", 100 * setting.mean, 100 * setting.spread)
                                 : fmt::format("  {:.4f} ± {:.4f}", setting.mean, setting.spread);
    if (setting.diverged == static_cast<int>(setting.runs.size())) result.clear();
    if (setting.diverged > 0)
      result += fmt::format("  {} of {} diverged", setting.diverged, setting.runs.size());
    fmt::print("{:>4}{:>10g}{:>10g}{:>14g}{}\n", ++rank, recipe.rate, recipe.momentum, recipe.weight_decay,
               result);
  }
}

}  // namespace

void sweep_command(const Options& options, const Stages& stages) {
  if (!options.save.empty()) require_writable(options.save);
  Config config = options.config;
  config.needs_validation = true;
  const Plan plan = load_plan(config, options.data, stages, print_note);
  const bool classes = plan.job.data->has_classes();
  Sweep sweep(plan, options.grid, !config.weights.empty());
  const Stopwatch stopwatch;
  sweep.run([bar = std::make_shared<ProgressBar>("sweep", sweep.size())](int done) { bar->show(done); });
  const double seconds = stopwatch.seconds();
  const std::vector<Sweep::Setting> settings = sweep.ranked();
  if (!options.json) {
    fmt::print("{} runs, {} at once, in {}: {} ({}) on {}\n\n", sweep.size(), sweep.at_once(),
               describe_seconds(seconds), plan.stage->name, name_of(plan.job.precision),
               sweep.engine().device());
    print_table(settings, classes);
  }

  const Recipe& best = sweep.retrain_best(settings.front()).recipe;
  const Metrics test = evaluate_trained(sweep.engine(), *plan.data.test);
  if (!options.save.empty()) network_of(sweep.engine(), plan.schema).save(options.save);
  if (!options.json) {
    fmt::print("\nbest run: rank 1, seed {}; test {}\n", best.seed, describe(test, classes));
    return;
  }
  Json rows = Json::array();
  for (const Sweep::Setting& setting : settings) rows.push_back(to_json(setting, classes));
  print_json({{"stage", plan.stage->name},
              {"precision", name_of(plan.job.precision)},
              {"device", sweep.engine().device()},
              {"model", plan.job.model.text()},
              {"validation_samples", plan.validation->count},
              {"at_once", sweep.at_once()},
              {"seconds", seconds},
              {"settings", rows},
              {"best", {{"seed", best.seed}, {"test", to_json(test, classes)}}}});
}

}  // namespace nnladder
