#include "common/workflow/profile.hpp"

#include "common/error.hpp"
#include "common/stopwatch.hpp"

namespace nnladder {

Profile profile_of(const Plan& plan, std::optional<int> steps, bool with_timeline) {
  const Job& job = plan.job;
  if (job.recipe.epochs == 0) throw InputError("profile needs at least one epoch");
  const std::unique_ptr<Engine> engine = plan.stage->make(job);
  const std::unique_ptr<Profiler> profiler = engine->profiler();
  if (!profiler)
    throw InputError("profile times GPU kernels, and " + plan.stage->name +
                     " runs on the CPU; `compare` times it");

  Profile profile;
  profile.device = engine->device();
  // Full batches only, so that a kernel has one row. A stage that launches for each sample needs few.
  profile.steps =
      std::min(steps.value_or(plan.stage->by_sample ? 2 : 64), job.data->count / job.batch_rows());
  std::vector<Score> scores(profile.steps);
  const auto train = [&] { engine->train({0, 0, profile.steps}, scores); };
  engine->load(plan.start);
  train();  // warms up
  const Stopwatch stopwatch;
  train();
  profile.step_seconds = stopwatch.seconds() / profile.steps;
  profile.rows = rows_of(profiler->record(Timing::kAlone, train));
  for (const KernelRow& row : profile.rows) profile.kernel_seconds += row.seconds();
  if (with_timeline) profile.timeline = profiler->record(Timing::kTimeline, train);
  profile.peaks = profiler->peaks();
  return profile;
}

}  // namespace nnladder
