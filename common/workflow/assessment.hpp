// How well a network does on labelled samples.
#pragma once

#include <optional>

#include "common/data/schema.hpp"
#include "common/train/scoring.hpp"

namespace nnladder {

struct Assessment {
  // Each ratio is unset where it would be 0 / 0.
  struct OfClass {
    int samples = 0;
    int correct = 0;
    int predicted = 0;

    std::optional<double> precision() const;
    std::optional<double> recall() const;
    std::optional<double> f1() const;
  };

  // Plain means over the classes that occur or are predicted, with 0 for an unset ratio: scikit-learn's
  // "macro".
  struct Averages {
    double precision = 0;
    double recall = 0;
    double f1 = 0;
  };

  int samples = 0;
  Metrics metrics;
  std::vector<OfClass> classes;
  std::vector<std::vector<int>> confusion;  // [true][predicted]; empty beyond 2,000 classes
  double rmse = 0;                          // of real-valued targets, in their own units
  std::optional<double> log_loss;           // these two are set only on request
  std::optional<double> auc;

  Averages averages() const;
};

// Of data that conforms to the network's schema. Its weights count in the scores, and not in the counts.
Assessment assess(Predictor& predictor, const Dataset& data, Loss loss, bool scores_probabilities = false);

}  // namespace nnladder
