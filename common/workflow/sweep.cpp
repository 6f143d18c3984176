#include "common/workflow/sweep.hpp"

#include <atomic>
#include <future>
#include <mutex>

#include "common/error.hpp"

namespace nnladder {
namespace {

void train_and_validate(Engine& engine, const Plan& plan, const SweepControl& control, SweepRun& run) {
  engine.load(control.same_start ? plan.start
                                 : initial_state(plan.job.model, run.recipe.initialization, run.recipe.seed));
  try {
    History history;
    if (train_epochs(engine, history, {.stop = control.stop}) == Ending::kFinished)
      run.validation = evaluate_trained(engine, *plan.validation);
  } catch (const Divergence& divergence) {
    run.divergence = divergence.message();
  }
}

}  // namespace

int train_side_by_side(const Plan& plan, std::span<SweepRun> runs, const SweepControl& control) {
  const auto job_of = [&](const SweepRun& run) {
    Job job = plan.job;
    job.recipe = run.recipe;
    return job;
  };
  // Kept to the end: freeing GPU memory waits for the whole card, and holds up the runs that remain.
  std::vector<std::unique_ptr<Engine>> engines;
  engines.push_back(plan.stage->make(job_of(runs.front())));
  engines.resize(
      std::min({engines.front()->runs_at_once(), control.most_at_once, static_cast<int>(runs.size())}));
  Engine::Maker make = engines.front()->sibling_maker();
  if (!make) make = plan.stage->make;

  std::atomic<std::size_t> next = 0;
  std::mutex telling;
  const auto work = [&](std::unique_ptr<Engine>& engine) {
    for (std::size_t i = next++; i < runs.size() && !(control.stop && control.stop()); i = next++) {
      if (!engine || !engine->retune(runs[i].recipe)) {
        Job job = job_of(runs[i]);
        if (engines.size() > 1) job.threads = 1;  // the runs are the parallelism
        engine.reset();
        engine = make(job);
      }
      train_and_validate(*engine, plan, control, runs[i]);
      const std::scoped_lock lock(telling);
      if (control.ended) control.ended(runs[i], *engine);
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < engines.size(); ++i)
    helpers.push_back(std::async(std::launch::async, work, std::ref(engines[i])));
  work(engines.front());
  for (std::future<void>& helper : helpers) helper.get();
  return static_cast<int>(engines.size());
}

}  // namespace nnladder
