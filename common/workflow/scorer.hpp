// A trained network with its predictor, which is built once and kept.
#pragma once

#include <memory>
#include <mutex>

#include "common/message.hpp"
#include "common/train/stage.hpp"
#include "common/workflow/assessment.hpp"
#include "common/workflow/config.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {

// Threads that share one take turns.
class Scorer {
 public:
  Scorer(std::shared_ptr<const TrainedNetwork> network, const Placement& placement, const Stages& stages,
         const TestViewChanges& test_views);

  const TrainedNetwork& network() const { return *network_; }
  const std::string& stage() const { return stage_; }
  Precision precision() const { return predictor_->spec().precision; }
  std::string device() const { return predictor_->device(); }

  // Of data that conforms to the network's schema.
  void predict(const Dataset& data, const LogitSink& sink) const;
  // Of samples in the data's own units. Bytes that the network takes as they are, are read in place.
  void predict_raw(const Samples& samples, int count, const LogitSink& sink) const;
  // Of data as it was read. `loss` applies to classes only.
  Assessment assess(SharedDataset data, std::optional<Loss> loss, Notes& notes) const;
  Assessment assess_conformed(const Dataset& data, Loss loss, bool scores_probabilities) const;

 private:
  std::shared_ptr<const TrainedNetwork> network_;
  std::string stage_;
  std::shared_ptr<Predictor> plain_;
  std::shared_ptr<Predictor> predictor_;  // that, or one that averages its views
  mutable std::mutex mutex_;
};

}  // namespace nnladder
