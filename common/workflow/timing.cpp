#include "common/workflow/timing.hpp"

#include "common/stopwatch.hpp"
#include "common/workflow/loop.hpp"

namespace nnladder {

double time_one_step(Engine& engine) {
  Score score;
  engine.train({0, 0, 1}, {&score, 1});
  const Stopwatch stopwatch;
  engine.train({0, 0, 1}, {&score, 1});
  return stopwatch.seconds();
}

Job with_affordable_steps(const Stage& stage, Job job, const State& start, double seconds) {
  constexpr int kProbeRows = 2;
  if (!stage.by_sample || job.batch_rows() <= kProbeRows) return job;
  Job probe = job;
  probe.recipe.batch = kProbeRows;
  const std::unique_ptr<Engine> engine = stage.make(probe);
  engine->load(start);
  const double affordable_rows = seconds / time_one_step(*engine) * kProbeRows;
  if (affordable_rows < job.batch_rows()) {
    const int rows = std::max(kProbeRows, static_cast<int>(affordable_rows));
    job.recipe.rate *= 1.0 * rows / job.batch_rows();  // so that the noisier steps do not diverge
    job.recipe.batch = rows;
  }
  return job;
}

TimedRun train_within(Engine& engine, double seconds) {
  const Job& job = engine.job();
  History history;
  const Stopwatch stopwatch;
  train_epochs(engine, history,
               {.stop = [&] { return stopwatch.seconds() > seconds; }, .seconds_per_span = seconds / 2});
  TimedRun run{.seconds = seconds_of(history)};
  for (const EpochResult& epoch : history) {
    run.steps += epoch.steps;
    run.samples += epoch.samples;
  }
  run.complete = run.samples == static_cast<std::int64_t>(job.recipe.epochs) * job.samples_per_epoch();
  return run;
}

}  // namespace nnladder
