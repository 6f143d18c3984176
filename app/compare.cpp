#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/plan.hpp"
#include "common/error.hpp"
#include "common/validation/compare.hpp"
#include "common/validation/harness.hpp"
#include "common/workflow/loop.hpp"
#include "common/workflow/timing.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder {
namespace {

// The first steps of the job on the reference, with as much of the batch as that can afford.
struct Check {
  Job job;
  int steps = 0;
  std::vector<double> parameters;
};

std::vector<double> parameters_after(Engine& engine, const State& start, int steps) {
  std::vector<Score> scores;
  run_steps(engine, start, steps, scores);
  return engine.state().parameters;
}

Check make_check(const Plan& plan, const Stage& reference, double seconds) {
  constexpr int kSteps = 5;
  Job job = plan.job;
  job.precision = Precision::kFp64;
  job = with_affordable_steps(reference, job, plan.start, seconds / kSteps);
  const int steps = static_cast<int>(
      std::min<std::int64_t>(kSteps, std::int64_t{job.steps_per_epoch()} * job.recipe.epochs));
  return {job, steps, parameters_after(*reference.make(job), plan.start, steps)};
}

struct Row {
  std::string stage;
  Precision precision;
  TimedRun run;
  double seconds;  // of the whole job
  double error;
  Metrics test;
};

// `judge` evaluates for a stage that is too slow to do that itself.
Row measure(const Stage& stage, const Job& job, const Plan& plan, Check check, Engine& judge, double budget) {
  check.job.precision = job.precision;
  const double error =
      relative_error(parameters_after(*stage.make(check.job), plan.start, check.steps), check.parameters);

  const Job timed = with_affordable_steps(stage, job, plan.start, budget);
  const std::unique_ptr<Engine> engine = stage.make(timed);
  parameters_after(*engine, plan.start, timed.batch_rows() == job.batch_rows() ? 1 : 0);  // warms up
  engine->load(plan.start);
  TimedRun run = train_within(*engine, budget);
  run.complete = run.complete && timed.batch_rows() == job.batch_rows();
  if (!run.complete) judge.load(engine->state());
  const double whole = run.seconds / static_cast<double>(run.samples) * job.recipe.epochs * job.data->count;
  return {stage.name, job.precision, run, whole, error, evaluate(run.complete ? *engine : judge, plan.test)};
}

std::string describe_speedup(double ratio) {
  return ratio >= 100 ? fmt::format("{:.0f}x", ratio) : fmt::format("{:.2f}x", ratio);
}

}  // namespace

void compare_command(const Options& options, const Stages& stages) {
  Plan plan = make_plan(options, stages);
  if (plan.job.recipe.epochs == 0) throw InputError("compare needs at least one epoch");
  const std::unique_ptr<Engine> judge = choose_for(plan.job, options, stages).make(plan.job);
  const Stage reference = v1::stages().front();
  const Check check = make_check(plan, reference, std::max(options.seconds, 1.0));
  const std::vector<const Stage*> named = stages_named(stages, options.stage);
  const bool classes = plan.test.has_classes();
  const double steps = 1.0 * plan.job.recipe.epochs * plan.job.steps_per_epoch();
  if (!options.json) {
    fmt::print("{}, batch {}, {:.0f} steps, on {}\n\n", plan.job.model.text(), plan.job.batch_rows(), steps,
               judge->device());
    fmt::print("{:<20}{:>10} {:>10}{:>10}{:>10}{:>10}{:>14}\n", "stage", "time", "a step", "vs above",
               "vs v1", classes ? "accuracy" : "loss", "weight error");
  }

  Json rows = Json::array();
  std::vector<Row> done;
  const auto run = [&](const Stage& stage, Precision precision) {
    Job job = plan.job;
    job.precision = precision;
    const Row row = measure(stage, job, plan, check, *judge, options.seconds);
    // v4.cublas stands beside the ladder, and is set against the stage that it varies.
    const auto varied = std::ranges::find(done, stage.varies, &Row::stage);
    const double over_previous = (varied != done.end() ? *varied
                                  : done.empty()       ? row
                                                       : done.back())
                                     .seconds /
                                 row.seconds;
    const double over_v1 = (done.empty() ? row : done.front()).seconds / row.seconds;
    done.push_back(row);
    rows.push_back({{"stage", row.stage},
                    {"precision", name_of(precision)},
                    {"seconds", row.seconds},
                    {"extrapolated", !row.run.complete},
                    {"steps_timed", row.run.steps},
                    {"speedup_over_previous", over_previous},
                    {"speedup_over_v1", over_v1},
                    {"loss", row.test.loss},
                    {"accuracy", classes ? Json(row.test.accuracy) : Json()},
                    {"weight_error", row.error}});
    if (options.json) return;
    fmt::print(
        "{:<15}{:<5}{:>10}{}{:>10}{:>10}{:>10}{:>10}{:>14.1e}{}\n", row.stage, name_of(precision),
        describe_seconds(row.seconds), row.run.complete ? ' ' : '*', describe_seconds(row.seconds / steps),
        describe_speedup(over_previous), describe_speedup(over_v1),
        classes ? fmt::format("{:.2f}%", 100 * row.test.accuracy) : fmt::format("{:.4f}", row.test.loss),
        row.error, row.run.complete ? "" : fmt::format("  * {} steps", row.run.steps));
    static_cast<void>(std::fflush(stdout));
  };

  run(reference, options.precision == Precision::kFp64 ? Precision::kFp64 : Precision::kFp32);
  for (const Stage& stage : stages) {
    if (stage.name == reference.name || std::ranges::find(named, &stage) == named.end()) continue;
    // A stage that lacks the precision asked for runs at its own.
    const bool offered = options.precision && stage.offers(*options.precision);
    const Choice choice = try_stage(stage, offered ? options.precision : std::nullopt, plan.job);
    if (choice.stage != nullptr) run(stage, choice.precision);
  }

  if (options.json) {
    return print_json({{"model", plan.job.model.text()},
                       {"device", judge->device()},
                       {"steps", static_cast<std::int64_t>(steps)},
                       {"check", {{"steps", check.steps}, {"batch", check.job.batch_rows()}}},
                       {"stages", rows}});
  }
  fmt::print("\nWeight error: relative, against FP64 v1.sequential after {} steps at batch {}.\n",
             check.steps, check.job.batch_rows());
  if (std::ranges::any_of(done, [](const Row& row) { return !row.run.complete; })) {
    fmt::print(
        "* Stopped early (--seconds): the time is extrapolated, and the score is that of the steps run.\n");
  }
}

}  // namespace nnladder
