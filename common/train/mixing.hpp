// Predictors that stand for an ensemble.
#pragma once

#include <memory>

#include "common/train/predictor.hpp"

namespace nnladder {

struct TrainedMember {
  Model model;
  std::vector<double> parameters;
  double share = 1;  // of an ensemble's logits
};

// Gives the sum of its members' logits, each times its share. The members may expand a row differently.
class MixingPredictor final : public Predictor {
 public:
  struct Member {
    std::shared_ptr<Predictor> predictor;
    double share;
  };

  explicit MixingPredictor(std::vector<Member> members)
      : Predictor(members.front().predictor->spec()), members_(std::move(members)) {}

  std::string device() const override { return members_.front().predictor->device(); }

 private:
  void run(const Samples& samples, int count, const LogitSink& sink) override;

  std::vector<Member> members_;
};

// Gives logits that were worked out before, whatever it is asked about, so that they can be scored.
class ReplayingPredictor final : public Predictor {
 public:
  ReplayingPredictor(PredictorSpec spec, std::span<const double> logits)
      : Predictor(std::move(spec)), logits_(logits) {}

  std::string device() const override { return ""; }

 private:
  void run(const Samples& /*samples*/, int /*count*/, const LogitSink& sink) override { sink(0, logits_); }

  std::span<const double> logits_;
};

}  // namespace nnladder
