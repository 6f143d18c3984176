// One run of a plan: the epoch loop, with validation and checkpoints.
#pragma once

#include "common/stopwatch.hpp"
#include "common/workflow/assessment.hpp"
#include "common/workflow/trained.hpp"
#include "common/workflow/widening.hpp"

namespace nnladder {

class Training {
 public:
  // Builds the engine. The plan must outlive this. Throws InputError if the checkpoint cannot be written.
  Training(const Plan& plan, const Config& config, const Note& note);

  // These are the plan's, unless FP16 has overflowed.
  const std::string& stage() const { return engine_->stage().name; }
  Precision precision() const { return engine_->job().precision; }
  std::string device() const { return engine_->device(); }
  const std::string& checkpoint() const { return checkpoint_; }  // empty: none is written
  const History& history() const { return record_.epochs; }      // with the epochs before a resumption

  const std::optional<BestEpoch>& best() const { return record_.best; }

  // Writes the checkpoint after each epoch, and when it is stopped. With patience, a run that finishes is
  // left with its best epoch's weights. Throws Divergence if it ends far worse than it began.
  Ending run(Callbacks callbacks);

  void write_checkpoint(const Path& path);
  Assessment assess(const Dataset& data);
  TrainedNetwork network() const;

 private:
  void end_epoch(int epoch);

  const Plan& plan_;
  std::optional<int> patience_;
  std::string checkpoint_;
  RunRecord record_;
  std::unique_ptr<WideningEngine> engine_;
  bool has_unwritten_epochs_ = false;
  Stopwatch clock_;
  double next_write_ = 0;  // on that clock
};

// The engine's present weights. Throws Divergence unless they are all finite.
TrainedNetwork network_of(const Engine& engine, const Schema& schema);

}  // namespace nnladder
