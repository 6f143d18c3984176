// Runs a list of ops, and knows none by name. Each worker takes its own rows of the batch through all of
// them, forward and then backward. Only an op that needs the whole batch puts a barrier between.
#pragma once

#include <ranges>

#include "v1_cpu_sequential/parallel/lowering.hpp"

namespace nnladder::v1 {

template <class S>
class Network {
 public:
  // Without a job, it only predicts.
  Network(Weights<S>& weights, int rows, int workers, const Job* job)
      : ops_(weights, rows, workers, job), workers_(workers) {
    for (const Entry& entry : ops_.entries()) schedule(entry, &Op<S>::measure, &Op<S>::forward);
    for (const Entry& entry : ops_.entries() | std::views::reverse) {
      if (job != nullptr && entry.goes_back) schedule(entry, &Op<S>::measure_gradient, &Op<S>::backward);
    }
  }

  int workers() const { return workers_; }
  Ops<S>& ops() { return ops_; }

  void prepare(const Step& step) {
    if (first_op().prepares())
      with_workers(workers_, [this, step](int worker) { first_op().prepare(worker, step); });
  }

  void take_rows(const Step& step) {
    for (const Phase& phase : phases_) {
      with_workers(step.shares, [this, step, &phase](int worker) { take_share(phase, step, worker); });
    }
  }

  // A worker prepares with no weights but those that it updates, so no barrier is needed between the two.
  void update(const Step& step, const StepRates<Real<S>>& rates, const std::optional<Step>& next) {
    with_workers(workers_, [=, this](int worker) {
      for (const Entry& entry : ops_.entries()) {
        if (entry.goes_back) entry.op->update(worker, step, rates);
      }
      if (next) first_op().prepare(worker, *next);
    });
  }

 private:
  using Entry = typename Ops<S>::Entry;
  using Call = void (Op<S>::*)(const Part&);

  // Calls that `rows` rows pass before the next ones begin.
  struct Chain {
    int rows;
    std::vector<std::pair<Op<S>*, Call>> calls{};
  };
  using Phase = std::vector<Chain>;  // a barrier ends it

  // Each takes a copy of the work, since the caller's lies among lines that the caller keeps writing.
  template <class Work>
  static void with_workers(int count, const Work& work) {
    in_parallel(count, [&work](int worker) {
      const Work own = work;
      [[maybe_unused]] const FlushSubnormals flush;
      own(worker);
    });
  }

  void take_share(const Phase& phase, const Step& step, int worker) const {
    const Range own = share_of(step.batch.rows, worker, step.shares);
    for (int begin = own.first; begin < own.end; begin += ops_.round()) {
      const int end = std::min(own.end, begin + ops_.round());
      for (const Chain& chain : phase) {
        for (int first = begin; first < end; first += chain.rows) {
          const Part part{step,         worker, first, std::min(chain.rows, end - first), first == own.first,
                          first - begin};
          for (const auto& [op, call] : chain.calls) (op->*call)(part);
        }
      }
    }
  }

  Op<S>& first_op() const { return *ops_.entries().front().op; }

  void schedule(const Entry& entry, Call measure, Call call) {
    if (entry.op->needs_whole_batch()) {
      append(entry, measure);
      phases_.emplace_back();
    }
    append(entry, call);
  }

  void append(const Entry& entry, Call call) {
    Phase& phase = phases_.back();
    if (phase.empty() || entry.takes_pictures != takes_pictures_) phase.push_back({1});
    takes_pictures_ = entry.takes_pictures;
    phase.back().rows = std::max(phase.back().rows, entry.rows);
    phase.back().calls.emplace_back(entry.op.get(), call);
  }

  Ops<S> ops_;
  int workers_;
  bool takes_pictures_ = false;  // the last chain
  std::vector<Phase> phases_{1};
};

}  // namespace nnladder::v1
