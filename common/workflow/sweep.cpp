#include "common/workflow/sweep.hpp"

#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <utility>

#include "common/error.hpp"

namespace nnladder {
namespace {

// The runs in the order of their seeds, each with its first weights. Drawing those takes half as long as
// training a small model, so each seed's are drawn once, and while earlier runs train.
class RunQueue {
 public:
  struct Turn {
    SweepRun* run;
    std::shared_future<State> start;
    bool is_undrawn;  // and the first to need it
    std::future<void> drawing{};
  };

  RunQueue(const Plan& plan, std::span<SweepRun> runs, bool same_start) {
    std::map<std::uint64_t, std::vector<SweepRun*>> by_seed;
    for (SweepRun& run : runs) by_seed[run.recipe.seed].push_back(&run);
    for (const auto& [seed, alike] : by_seed) {
      const bool is_planned = same_start || seed == plan.job.recipe.seed;
      const std::shared_future<State> start =
          std::async(std::launch::deferred, [&plan, is_planned, seed = seed] {
            // A team of threads would wait for its last one, among the runs' busy threads.
            constexpr int kThreads = 1;
            return is_planned ? plan.start
                              : initial_state(plan.job.model, plan.job.recipe.initialization, seed, kThreads);
          });
      for (SweepRun* run : alike) waiting_.push_back({run, start, !is_planned && run == alike.front()});
    }
  }

  // Begins to draw the starts of the next `turns` turns.
  void look_ahead(std::size_t turns) {
    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < std::min(turns, waiting_.size()); ++i) {
      if (std::exchange(waiting_[i].is_undrawn, false))
        waiting_[i].drawing = std::async(std::launch::async, [start = waiting_[i].start] { start.wait(); });
    }
  }

  std::optional<Turn> take() {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty()) return std::nullopt;
    Turn turn = std::move(waiting_.front());
    waiting_.pop_front();
    return turn;
  }

 private:
  std::mutex mutex_;
  std::deque<Turn> waiting_;
};

void train_and_validate(Engine& engine, const SweepControl& control, SweepRun& run) {
  try {
    History history;
    if (train_epochs(engine, history, {.stop = control.stop}) == Ending::kFinished)
      run.validation = evaluate_trained(engine, *engine.job().validation);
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
  RunQueue queue(plan, runs, control.same_start);
  // The run with momentum, if any has it, needs the most room.
  const SweepRun& largest =
      *std::ranges::max_element(runs, {}, [](const SweepRun& run) { return run.recipe.momentum; });
  const SideBySide team =
      plan.stage->side_by_side
          ? plan.stage->side_by_side(job_of(largest), static_cast<int>(runs.size()), control.most_at_once)
          : SideBySide{1, plan.stage->make};

  queue.look_ahead(team.at_once);
  std::mutex telling;
  const auto work = [&](std::unique_ptr<Engine>& engine) {
    for (auto turn = queue.take(); turn && !(control.stop && control.stop()); turn = queue.take()) {
      queue.look_ahead(team.at_once);
      SweepRun& run = *turn->run;
      if (!engine || !engine->retune(run.recipe)) {
        engine.reset();
        engine = team.make(job_of(run));
      }
      engine->load(turn->start.get());
      train_and_validate(*engine, control, run);
      const std::scoped_lock lock(telling);
      if (control.ended) control.ended(run, *engine);
    }
  };
  // Kept to the end: freeing GPU memory waits for the whole card, and holds up the runs that remain.
  std::vector<std::unique_ptr<Engine>> engines(team.at_once);
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < engines.size(); ++i)
    helpers.push_back(std::async(std::launch::async, work, std::ref(engines[i])));
  work(engines.front());
  for (std::future<void>& helper : helpers) helper.get();

  return team.at_once;
}

}  // namespace nnladder
