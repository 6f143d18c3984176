// FP16 is chosen by the data's range, but the activations may outgrow it as the weights grow. A step that
// overflows leaves the weights as they were, so the run can go on from that step in a wider format.
#pragma once

#include "common/workflow/plan.hpp"

namespace nnladder {

// That stage, until FP16 overflows; then the best of `may_widen_to`, if there is one.
class WideningEngine final : public Engine {
 public:
  // The stages must outlive this. `note` hears of a change.
  WideningEngine(const Stage& stage, std::vector<const Stage*> may_widen_to, const Job& job, Note note);

  const Stage& stage() const { return *stage_; }

  // Changes over, and keeps the state. False if it cannot, or has done so already.
  bool widen();
  // Once that has helped. A run that diverges in any format only hears of its divergence.
  void say_so(const std::string& when) const;

  std::string device() const override { return engine_->device(); }
  void load(const State& state) override { engine_->load(state); }
  State state() const override { return engine_->state(); }
  void train(const Span& span, std::span<Score> scores) override;
  Predictor& predictor() override { return engine_->predictor(); }
  Metrics metrics_on(const Dataset& data, int count) override;
  int preferred_steps() const override { return engine_->preferred_steps(); }

 private:
  std::vector<const Stage*> may_widen_to_;
  Note note_;
  const Stage* stage_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace nnladder
