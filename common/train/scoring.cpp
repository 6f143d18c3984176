#include "common/train/scoring.hpp"

#include "common/parallel.hpp"

namespace nnladder {

std::vector<double> logits_of(Predictor& predictor, const Dataset& data) {
  std::vector<double> all;
  predictor.predict(data.samples(), data.count, [&](int /*first*/, std::span<const double> logits) {
    all.insert(all.end(), logits.begin(), logits.end());
  });
  return all;
}

Metrics evaluate(Predictor& predictor, const Samples& samples, int count, Loss loss, const LogitSink& also) {
  constexpr int kRowsWorthThreads = 1024;
  const std::size_t outputs = samples.outputs;
  std::vector<Score> scores;
  std::vector<float> targets;
  Score total;
  double weights = 0;
  predictor.predict(samples, count, [&](int first, std::span<const double> logits) {
    const auto rows = static_cast<int>(logits.size() / outputs);
    scores.resize(rows);
    targets.resize(logits.size());
    // The exponentials would otherwise take longer than a GPU does for the logits.
    in_pieces(rows, rows >= kRowsWorthThreads, predictor.spec().threads, [&](int row, int end) {
      for (; row < end; ++row) {
        float* target = &targets[row * outputs];
        for (int i = 0; i < samples.outputs; ++i) target[i] = samples.target(first + row, i);
        scores[row] = score_sample(loss, &logits[row * outputs], target, samples.outputs);
      }
    });
    for (int row = 0; row < rows; ++row) {
      const double weight = samples.weight(first + row);
      total += {scores[row].loss * weight, scores[row].correct * weight};
      weights += weight;
    }
    if (also) also(first, logits);
  });
  return Metrics::of(total, weights);
}

}  // namespace nnladder
