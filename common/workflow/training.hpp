// One run of a plan: the epoch loop, with validation and checkpoints.
#pragma once

#include "common/workflow/plan.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {

class Training {
 public:
  // Builds the engine. The plan must outlive this. Throws InputError if the checkpoint cannot be written.
  Training(const Plan& plan, const Config& config);

  std::string device() const { return engine_->device(); }
  const std::string& checkpoint() const { return checkpoint_; }  // empty: none is written
  const History& history() const { return record_.epochs; }      // with the epochs before a resumption

  // Writes the checkpoint after each epoch, and when it is stopped.
  Ending run(Callbacks callbacks);

  void write_checkpoint(const Path& path);
  Metrics evaluate(const Dataset& data) { return evaluate_trained(*engine_, data); }
  TrainedNetwork network() const;

 private:
  const Plan& plan_;
  std::string checkpoint_;
  RunRecord record_;
  std::unique_ptr<Engine> engine_;
};

// The engine's present weights. Throws Divergence unless they are all finite.
TrainedNetwork network_of(const Engine& engine, const Schema& schema);

}  // namespace nnladder
