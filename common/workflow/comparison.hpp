// One job on stage after stage: its time, its score, and its distance from the reference.
#pragma once

#include "common/workflow/plan.hpp"
#include "common/workflow/timing.hpp"

namespace nnladder {

struct StageResult {
  std::string stage;
  Precision precision = Precision::kFp32;
  TimedRun run;
  double seconds = 0;  // of the whole job
  double error = 0;    // of the weights, after the check's steps
  Metrics test;
  std::string baseline{};  // the stage's own, or if that has not run, the stage above
  double over_baseline = 1;
  double over_first = 1;
};

struct SkippedStage {
  std::string stage;
  std::string reason;
};

class Comparison {
 public:
  // Each stage gets about `seconds`. The plan and the reference must outlive this.
  Comparison(const Plan& plan, const Stage& reference, double seconds);

  std::string device() const { return judge_->device(); }
  int check_steps() const { return check_steps_; }
  int check_batch() const { return check_.batch_rows(); }

  // The reference, then each stage that the placement names and that can run the job. Returns the others.
  std::vector<SkippedStage> run(const Stages& stages, const Placement& placement,
                                const std::function<void(const StageResult&)>& report);

 private:
  StageResult measure(const Stage& stage, Precision precision);

  const Plan& plan_;
  const Stage& reference_;
  double seconds_;
  std::unique_ptr<Engine> judge_;  // scores for a stage that is too slow to do that itself
  Job check_;                      // with as much of the batch as the reference can afford
  int check_steps_ = 0;
  std::vector<double> checked_parameters_;
};

}  // namespace nnladder
