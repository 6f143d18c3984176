#include "common/workflow/run_queue.hpp"

#include <map>
#include <utility>

#include "common/cores.hpp"
#include "common/train/whitening.hpp"

namespace nnladder {

RunQueue::RunQueue(const Plan& plan, std::span<SweepRun> runs, bool same_start, int look_ahead, int threads)
    : look_ahead_(look_ahead) {
  std::map<std::uint64_t, std::vector<SweepRun*>> by_seed;
  for (SweepRun& run : runs) by_seed[run.recipe.seed].push_back(&run);
  for (const auto& [seed, alike] : by_seed) {
    const bool is_planned = same_start || seed == plan.job.recipe.seed;
    const std::shared_future<State> start =
        std::async(std::launch::deferred, [&plan, is_planned, threads, seed = seed] {
          return is_planned ? plan.start : initial_state(plan.job, seed, threads);
        });
    for (SweepRun* run : alike) waiting_.push_back({run, start, run == alike.front()});
  }
  draw_ahead();
}

std::vector<RunQueue::Turn> RunQueue::take(std::size_t turns) {
  const std::scoped_lock lock(mutex_);
  std::vector<Turn> taken;
  for (; taken.size() < turns && !waiting_.empty(); waiting_.pop_front())
    taken.push_back(std::move(waiting_.front()));
  draw_ahead();
  return taken;
}

void RunQueue::draw_ahead() {
  for (std::size_t i = 0; i < std::min(look_ahead_, waiting_.size()); ++i) {
    if (std::exchange(waiting_[i].is_undrawn, false))
      waiting_[i].drawing = in_background([start = waiting_[i].start] { start.wait(); });
  }
}

}  // namespace nnladder
