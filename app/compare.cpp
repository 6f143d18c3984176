#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/reasons.hpp"
#include "common/workflow/comparison.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder {
namespace {

std::string describe_speedup(double ratio) {
  return ratio >= 100 ? fmt::format("{:.0f}x", ratio) : fmt::format("{:.2f}x", ratio);
}

void print_row(const StageResult& row, std::int64_t steps, bool classes) {
  fmt::print("{:<15}{:<5}{:>10}{}{:>10}{:>10}{:>10}{:>10}{:>14.1e}{}\n", row.stage, name_of(row.precision),
             describe_seconds(row.seconds), row.run.complete ? ' ' : '*',
             describe_seconds(row.seconds / steps), describe_speedup(row.over_baseline),
             describe_speedup(row.over_first),
             classes ? fmt::format("{:.2f}%", 100 * row.test.accuracy) : fmt::format("{:.4f}", row.test.loss),
             row.error, row.run.complete ? "" : fmt::format("  * {} steps", row.run.steps));
  static_cast<void>(std::fflush(stdout));
}

Json to_json(const StageResult& row, bool classes) {
  return {{"stage", row.stage},
          {"precision", name_of(row.precision)},
          {"seconds", row.seconds},
          {"extrapolated", !row.run.complete},
          {"steps_timed", row.run.steps},
          {"baseline", row.baseline.empty() ? Json() : Json(row.baseline)},
          {"speedup_over_previous", row.over_baseline},
          {"speedup_over_v1", row.over_first},
          {"loss", row.test.loss},
          {"accuracy", classes ? Json(row.test.accuracy) : Json()},
          {"weight_error", row.error}};
}

}  // namespace

void compare_command(const Options& options, const Stages& stages) {
  const Plan plan = load_plan(options.config, options.data, stages, print_note);
  const Job& job = plan.job;
  const Stage reference = v1::stages().front();
  Comparison comparison(plan, reference, options.seconds);
  const bool classes = job.data->has_classes();
  const std::int64_t steps = std::int64_t{job.recipe.epochs} * job.steps_per_epoch();
  if (options.json) {
    Json rows = Json::array();
    Json not_run = Json::array();
    const auto keep = [&](const StageResult& row) { rows.push_back(to_json(row, classes)); };
    for (const auto& [stage, reason] : comparison.run(stages, options.config.placement, keep))
      not_run.push_back({{"stage", stage}, {"reason", reason}});
    return print_json({{"model", job.model.text()},
                       {"device", comparison.device()},
                       {"steps", steps},
                       {"check", {{"steps", comparison.check_steps()}, {"batch", comparison.check_batch()}}},
                       {"stages", rows},
                       {"not_run", not_run}});
  }

  fmt::print("{}, batch {}, {} steps, on {}\n\n", job.model.text(), job.batch_rows(), steps,
             comparison.device());
  fmt::print("{:<20}{:>10} {:>10}{:>10}{:>10}{:>10}{:>14}\n", "stage", "time", "a step", "vs base", "vs v1",
             classes ? "accuracy" : "loss", "weight error");
  bool all_complete = true;
  const std::vector<SkippedStage> skipped =
      comparison.run(stages, options.config.placement, [&](const StageResult& row) {
        print_row(row, steps, classes);
        all_complete = all_complete && row.run.complete;
      });
  fmt::print("\nWeight error: relative, against FP64 v1.sequential after {} steps at batch {}.\n",
             comparison.check_steps(), comparison.check_batch());
  if (!all_complete)
    fmt::print(
        "* Stopped early (--seconds): the time is extrapolated, and the score is that of the steps run.\n");
  Reasons reasons;
  for (const auto& [stage, reason] : skipped) reasons.add(reason, stage);
  reasons.print("Not run");
}

}  // namespace nnladder
