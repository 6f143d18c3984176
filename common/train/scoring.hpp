#pragma once

#include <vector>

#include "common/train/loss.hpp"
#include "common/train/predictor.hpp"

namespace nnladder {

// Means over samples.
struct Metrics {
  double loss = 0;
  double accuracy = 0;  // meaningless for real-valued targets

  static Metrics of(const Score& total, double samples) {
    return {total.loss / samples, total.correct / samples};
  }
};

// [sample][output]
std::vector<double> logits_of(Predictor& predictor, const Dataset& data);

// Of the first `count` samples, each by its weight. `also` sees each batch's logits too.
Metrics evaluate(Predictor& predictor, const Samples& samples, int count, Loss loss,
                 const LogitSink& also = {});

}  // namespace nnladder
