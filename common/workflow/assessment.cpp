#include "common/workflow/assessment.hpp"

#include <cmath>

#include "common/workflow/probability_scores.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kMostClassesCounted = 2000;

std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

void count_class(int truth, int predicted, Assessment& result) {
  ++result.classes[truth].samples;
  ++result.classes[predicted].predicted;
  result.classes[truth].correct += static_cast<int>(predicted == truth);
  if (!result.confusion.empty()) ++result.confusion[truth][predicted];
}

double squared_error(const Samples& samples, int sample, const double* logits,
                     const std::vector<double>& units) {
  double sum = 0;
  for (int i = 0; i < samples.outputs; ++i)
    sum += std::pow((logits[i] - samples.target(sample, i)) * (units.empty() ? 1 : units[i]), 2);
  return sum;
}

}  // namespace

std::optional<double> Assessment::OfClass::precision() const { return ratio(correct, predicted); }
std::optional<double> Assessment::OfClass::recall() const { return ratio(correct, samples); }
std::optional<double> Assessment::OfClass::f1() const {
  return ratio(2.0 * correct, 1.0 * samples + predicted);
}

Assessment::Averages Assessment::averages() const {
  Averages sums;
  double count = 0;
  for (const OfClass& one : classes) {
    count += static_cast<double>(one.f1().has_value());
    sums = {sums.precision + one.precision().value_or(0), sums.recall + one.recall().value_or(0),
            sums.f1 + one.f1().value_or(0)};
  }
  return count == 0 ? sums : Averages{sums.precision / count, sums.recall / count, sums.f1 / count};
}

Assessment assess(Predictor& predictor, const Dataset& data, Loss loss, bool scores_probabilities) {
  const std::size_t classes = data.classes.size();
  std::optional<ProbabilityScores> probabilities;
  if (scores_probabilities && classes > 0)
    probabilities.emplace(data.count, data.outputs(), predictor.spec().model.ends_in_softmax());
  Assessment result;
  result.samples = data.count;
  result.classes.resize(classes);
  if (classes <= kMostClassesCounted) result.confusion.assign(classes, std::vector<int>(classes));
  double squares = 0;
  double weights = 0;
  const Samples samples = data.samples();
  const LogitSink tally = row_by_row(predictor.spec().model, [&](int sample, const double* logits) {
    const double weight = samples.weight(sample);
    weights += weight;
    if (probabilities) probabilities->add(samples.labels[sample], logits, weight);
    if (classes > 0)
      return count_class(samples.labels[sample], index_of_largest(logits, samples.outputs), result);
    squares += weight * squared_error(samples, sample, logits, data.target_units);
  });
  result.metrics = evaluate(predictor, samples, data.count, loss, tally);
  result.rmse = std::sqrt(squares / weights / data.outputs());
  if (probabilities && std::isfinite(result.metrics.loss)) {
    result.log_loss = probabilities->log_loss();
    result.auc = probabilities->auc();
  }
  return result;
}

}  // namespace nnladder
