#include "common/workflow/comparison.hpp"

#include "common/error.hpp"
#include "common/validation/compare.hpp"
#include "common/validation/harness.hpp"

namespace nnladder {
namespace {

std::vector<double> parameters_after(Engine& engine, const State& start, int steps) {
  std::vector<Score> scores;
  run_steps(engine, start, steps, scores);
  return engine.state().parameters;
}

}  // namespace

Comparison::Comparison(const Plan& plan, const Stage& reference, double seconds)
    : plan_(plan), reference_(reference), seconds_(seconds), check_(plan.job) {
  constexpr int kSteps = 5;
  if (plan.job.recipe.epochs == 0) throw InputError("compare needs at least one epoch");
  judge_ = plan.stage->make(plan.job);
  check_.precision = Precision::kFp64;
  check_ = with_affordable_steps(reference, check_, plan.start, std::max(seconds, 1.0) / kSteps);
  check_steps_ = static_cast<int>(
      std::min<std::int64_t>(kSteps, std::int64_t{check_.steps_per_epoch()} * check_.recipe.epochs));
  checked_parameters_ = parameters_after(*reference.make(check_), plan.start, check_steps_);
}

std::vector<SkippedStage> Comparison::run(const Stages& stages, const Placement& placement,
                                          const std::function<void(const StageResult&)>& report) {
  std::vector<StageResult> done;
  const auto add = [&](const Stage& stage, Precision precision) {
    StageResult result = measure(stage, precision);
    if (!done.empty()) {
      const auto named = std::ranges::find(done, stage.baseline, &StageResult::stage);
      const StageResult& baseline = named != done.end() ? *named : done.back();
      result.baseline = baseline.stage;
      result.over_baseline = baseline.seconds / result.seconds;
      result.over_first = done.front().seconds / result.seconds;
    }
    report(done.emplace_back(std::move(result)));
  };

  add(reference_, placement.precision == Precision::kFp64 ? Precision::kFp64 : Precision::kFp32);
  std::vector<SkippedStage> skipped;
  const std::vector<const Stage*> named = stages_named(stages, placement.stage);
  for (const Stage& stage : stages) {
    if (stage.name == reference_.name || std::ranges::find(named, &stage) == named.end()) continue;
    // A stage that lacks the precision asked for runs at its own.
    const bool offered = placement.precision && stage.offers(*placement.precision);
    const Choice choice = try_stage(stage, offered ? placement.precision : std::nullopt, plan_.job);
    if (choice.stage != nullptr) {
      add(stage, choice.precision);
    } else {
      skipped.push_back({stage.name, choice.note});
    }
  }
  return skipped;
}

StageResult Comparison::measure(const Stage& stage, Precision precision) {
  Job job = plan_.job;
  Job check = check_;
  job.precision = check.precision = precision;
  const double error =
      relative_error(parameters_after(*stage.make(check), plan_.start, check_steps_), checked_parameters_);

  const Job timed = with_affordable_steps(stage, job, plan_.start, seconds_);
  const bool whole_batches = timed.batch_rows() == job.batch_rows();
  const std::unique_ptr<Engine> engine = stage.make(timed);
  parameters_after(*engine, plan_.start, whole_batches ? 1 : 0);  // warms up
  engine->load(plan_.start);
  TimedRun run = train_within(*engine, seconds_);
  run.complete = run.complete && whole_batches;
  if (!run.complete) judge_->load(engine->state());
  const double seconds = run.seconds / static_cast<double>(run.samples) * job.recipe.epochs * job.data->count;
  const Dataset& test = *plan_.data.test;
  return {
      stage.name,
      precision,
      run,
      seconds,
      error,
      evaluate((run.complete ? engine : judge_)->predictor(), test.samples(), test.count, job.recipe.loss)};
}

}  // namespace nnladder
