// One run of a plan: the epoch loop, with validation and checkpoints.
#pragma once

#include "common/workflow/training.hpp"
#include "common/workflow/widening.hpp"

namespace nnladder {

class SingleRun final : public Training {
 public:
  // Builds the engine.
  SingleRun(const Plan& plan, const Config& config, const Note& note);

  std::string stage() const override { return engine_->stage().name; }
  Precision precision() const override { return engine_->job().precision; }
  std::string device() const override { return engine_->device(); }
  const History& history() const override { return record_.epochs; }
  double seconds() const override { return seconds_of(record_.epochs); }
  std::optional<int> best_epoch() const override {
    return record_.best ? std::optional(record_.best->epoch) : std::nullopt;
  }

  Ending run(const TrainingCallbacks& given) override;

  void write_checkpoint(const Path& path) override;
  Assessment assess(const Dataset& data) override;
  TrainedNetwork network() const override;

 private:
  void end_epoch(int epoch);

  const Plan& plan_;
  std::optional<int> patience_;
  std::string checkpoint_;  // empty: none is written
  RunRecord record_;
  std::unique_ptr<WideningEngine> engine_;
  bool has_unwritten_epochs_ = false;
  WritePacer pacer_;
};

// Scores the engine's weights on `held`, and makes them `best` if their loss is lower.
Metrics keep_if_best(Engine& engine, const Dataset& held, int epoch, std::optional<BestEpoch>& best);

// Asked before that epoch.
bool has_lost_patience(std::optional<int> patience, const std::optional<BestEpoch>& best, int epoch);

// The engine's present weights. Throws Divergence unless they are all finite.
TrainedNetwork network_of(const Engine& engine, const Schema& schema);

}  // namespace nnladder
