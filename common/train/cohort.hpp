// Many runs that one launch trains. Each scores its held-out samples after an epoch, and keeps its best
// weights.
#pragma once

#include <functional>
#include <span>

#include "common/data/hold_out.hpp"
#include "common/train/engine.hpp"

namespace nnladder {

class Cohort {
 public:
  enum class Outcome : std::uint8_t { kRunning, kFinished, kDiverged, kDivergedInScoring };

  struct Position {
    int epoch = 0;
    int step = 0;   // the next of that epoch, or the one that diverged
    Score total{};  // of the steps before it
    int best_epoch = -1;
    double best_loss = 0;
    Outcome outcome = Outcome::kRunning;
  };

  // The runs share a precision and a device, and may differ in all else.
  struct Run {
    Job job;
    const ListedSplit* split = nullptr;  // of the job's data. If it is null, job.validation is held out.
    std::function<State()> start{};      // any thread may call it
    Position position{};
    std::span<const double> best{};  // the weights of position.best_epoch
    bool keeps_best = true;          // else only its last epoch is scored, and that one counts as the best
    int patience = 0;                // 0 is endless
  };

  struct EndedEpoch {
    Score total;
    Metrics held_out;
  };

  Cohort() = default;
  virtual ~Cohort() = default;
  Cohort(const Cohort&) = delete;
  Cohort& operator=(const Cohort&) = delete;

  virtual int size() const = 0;  // it holds the first of the runs that it was given, as many as have room
  virtual std::string device() const = 0;

  // Trains for a few milliseconds. Returns how many runs took part, which is at most `most`.
  virtual int train(int most) = 0;
  virtual const Position& position(int run) const = 0;
  virtual std::span<const EndedEpoch> ended_epochs(int run) const = 0;  // in the last such call

  virtual State state(int run) = 0;
  virtual std::vector<double> best_parameters(int run) = 0;
  // Of each one's held-out samples, by its best weights. Those runs train no further.
  virtual std::vector<std::vector<double>> held_logits(std::span<const int> runs) = 0;
};

}  // namespace nnladder
