#include "common/workflow/sweep.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "common/workflow/run_queue.hpp"
#include "common/workflow/single_run.hpp"

namespace nnladder {
namespace {

Job job_of(const Plan& plan, const SweepRun& run) {
  Job job = plan.job;
  job.recipe = run.recipe;
  return job;
}

SweepOutcome outcome_of(const Engine& engine, const Plan& plan) {
  return {engine.device(), [&] { return network_of(engine, plan.schema); }};
}

// `finish` ends the run's training, and returns false if that was stopped.
void validate(SweepRun& run, const Plan& plan, Metric metric, Engine& engine,
              const std::function<bool()>& finish) {
  try {
    if (!finish()) return;
    const Metrics plain = evaluate_trained(engine, *engine.job().validation);
    run.score = measure(metric, plan, engine, plain);
    run.validation = plain;
  } catch (const Divergence& divergence) {
    run.divergence = divergence.message();
  }
}

// Each engine has a host thread and a stream of its own.
void train_in_threads(const Plan& plan, const SideBySide& group, RunQueue& queue,
                      const SweepControl& control) {
  std::mutex telling;
  const auto work = [&](std::unique_ptr<Engine>& engine) {
    for (auto turns = queue.take(1); !turns.empty() && !control.stop(); turns = queue.take(1)) {
      SweepRun& run = *turns.front().run;
      if (!engine || !engine->retune(run.recipe)) {
        engine.reset();
        engine = group.make(job_of(plan, run));
      }
      engine->load(turns.front().start.get());
      validate(run, plan, control.metric, *engine, [&] {
        History history;
        return train_epochs(*engine, history, {.stop = control.stop}) == Ending::kFinished;
      });
      const std::scoped_lock lock(telling);
      control.ended(run, outcome_of(*engine, plan));
    }
  };
  // Kept to the end: freeing GPU memory waits for the whole card, and holds up the runs that remain.
  std::vector<std::unique_ptr<Engine>> engines(group.at_once);
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < engines.size(); ++i)
    helpers.push_back(std::async(std::launch::async, work, std::ref(engines[i])));
  work(engines.front());
  for (std::future<void>& helper : helpers) helper.get();
}

// A wave with the runs that it holds.
class Flight {
 public:
  Flight(const Plan& plan, const SideBySide& group, const SweepControl& control)
      : plan_(plan), group_(group), control_(control) {}

  // Returns false if no run is left.
  bool load(RunQueue& queue) {
    if (!wave_) wave_ = group_.make_wave();
    turns_ = queue.take(group_.at_once);
    std::vector<Wave::Run> runs;
    runs.reserve(turns_.size());
    for (const RunQueue::Turn& turn : turns_) runs.push_back({turn.run->recipe, &turn.start.get()});
    wave_->load(runs);
    return !runs.empty();
  }

  // Leaves the last steps running. Meanwhile `earlier` is validated. If it is stopped, it drops its runs.
  void train(Flight& earlier) {
    constexpr int kStepsForALaunch = 16;  // which take as long
    int enqueued = 0;
    for (Span span; span.epoch < plan_.job.recipe.epochs && !turns_.empty();) {
      span.steps = std::min(Wave::kMostSteps, plan_.job.steps_per_epoch() - span.first_step);
      if (enqueued > 0 && enqueued + span.steps > Wave::kMostSteps) {
        earlier.finish();
        if (std::ranges::count(wave_->wait(), std::optional<std::int64_t>()) == 0)
          break;  // all have diverged
        if (control_.stop()) turns_.clear();
        enqueued = 0;
        continue;
      }
      wave_->enqueue(span);
      enqueued += std::max(span.steps, kStepsForALaunch);
      span.first_step += span.steps;
      if (span.first_step == plan_.job.steps_per_epoch()) span = {span.epoch + 1};
    }
    earlier.finish();
  }

  void finish() {
    if (turns_.empty()) return;
    const std::vector<std::optional<std::int64_t>> diverged = wave_->wait();
    for (std::size_t i = 0; i < turns_.size(); ++i) {
      Engine& engine = wave_->engine_with(static_cast<int>(i));
      validate(*turns_[i].run, plan_, control_.metric, engine, [&] {
        if (diverged[i]) diverge_at(plan_.job, *diverged[i]);
        require_finite(engine);
        return true;
      });
      control_.ended(*turns_[i].run, outcome_of(engine, plan_));
    }
    turns_.clear();
  }

 private:
  const Plan& plan_;
  const SideBySide& group_;
  const SweepControl& control_;
  std::unique_ptr<Wave> wave_;
  std::vector<RunQueue::Turn> turns_;
};

// Two waves take turns: while one trains, the other is validated and loaded again.
void train_in_waves(const Plan& plan, const SideBySide& group, RunQueue& queue, const SweepControl& control) {
  std::array flights{Flight(plan, group, control), Flight(plan, group, control)};
  // This thread uploads, since it has its team of helpers already. A new team can take milliseconds to get
  // cores.
  std::future<bool> first = std::async(std::launch::async, &Flight::load, flights.data(), std::ref(queue));
  group.send_data();
  std::size_t next = 0;
  for (bool is_loaded = first.get(); is_loaded && !control.stop(); is_loaded = flights.at(next).load(queue)) {
    flights.at(next).train(flights.at(1 - next));
    next = 1 - next;
  }
  flights.at(1 - next).finish();
}

int train_in_group(const Plan& plan, std::span<SweepRun> runs, const SweepControl& control) {
  // The run with momentum, if any has it, needs the most room.
  const SweepRun& largest =
      *std::ranges::max_element(runs, {}, [](const SweepRun& run) { return run.recipe.momentum; });
  const SideBySide group = plan.stage->side_by_side
                               ? plan.stage->side_by_side(job_of(plan, largest),
                                                          static_cast<int>(runs.size()), control.most_at_once)
                               : SideBySide{1, plan.stage->make};
  // Among the runs' busy threads, a team of threads would wait for its last one.
  const int drawers = group.make_wave ? ceil_div(helper_threads(plan.job.threads), 2) : 1;
  RunQueue queue(plan, runs, control.same_start, group.at_once, drawers);
  group.make_wave ? train_in_waves(plan, group, queue, control)
                  : train_in_threads(plan, group, queue, control);
  return group.at_once;
}

}  // namespace

// A group of runs has one precision. So a run that FP16 stopped is trained again alone, where it can go on in
// another.
int train_side_by_side(const Plan& plan, std::span<SweepRun> runs, const SweepControl& control) {
  if (plan.job.precision != Precision::kFp16 || plan.may_widen_to.empty())
    return train_in_group(plan, runs, control);
  SweepControl first_try = control;
  first_try.ended = [&](const SweepRun& run, const SweepOutcome& outcome) {
    if (!run.divergence) control.ended(run, outcome);
  };
  const int at_once = train_in_group(plan, runs, first_try);
  const SideBySide alone{1, [&](const Job& job) {
                           return std::make_unique<WideningEngine>(*plan.stage, plan.may_widen_to, job,
                                                                   Note());
                         }};
  int saved = 0;
  for (SweepRun& run : runs) {
    if (!std::exchange(run.divergence, std::nullopt)) continue;
    RunQueue queue(plan, {&run, 1}, control.same_start, 1, 1);
    train_in_threads(plan, alone, queue, control);
    saved += static_cast<int>(run.validation.has_value());
  }
  if (saved > 0 && control.note)
    control.note(fmt::format("FP16 overflowed in {} of the runs, which went on in a wider format", saved));
  return at_once;
}

}  // namespace nnladder
