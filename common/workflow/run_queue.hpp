#pragma once

#include <deque>
#include <future>
#include <mutex>

#include "common/workflow/sweep.hpp"

namespace nnladder {

// A sweep's runs in the order of their seeds, each with its first weights. Drawing those takes as long as
// training a small model, so each seed's are drawn once, and while earlier runs train.
class RunQueue {
 public:
  struct Turn {
    SweepRun* run;
    std::shared_future<State> start;
    bool is_undrawn;  // and the first to need it
    std::future<void> drawing{};
  };

  // It keeps drawing for the next `look_ahead` turns, each start on that many threads.
  RunQueue(const Plan& plan, std::span<SweepRun> runs, bool same_start, int look_ahead, int threads);

  // Fewer if no more are left. Any thread may call it.
  std::vector<Turn> take(std::size_t turns);

 private:
  void draw_ahead();

  std::size_t look_ahead_;
  std::mutex mutex_;
  std::deque<Turn> waiting_;
};

}  // namespace nnladder
