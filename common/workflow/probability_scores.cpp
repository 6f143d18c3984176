#include "common/workflow/probability_scores.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/model/activation.hpp"

namespace nnladder {

ProbabilityScores::ProbabilityScores(int samples, int classes, bool are_probabilities)
    : classes_(classes), are_probabilities_(are_probabilities), keeps_(1.0 * samples * classes <= 50e6) {
  if (keeps_) log_probabilities_.reserve(static_cast<std::size_t>(samples) * classes);
}

void ProbabilityScores::add(int label, const double* outputs, double weight) {
  const double normalizer = log_sum_exp(outputs, classes_);
  const auto log_probability = [&](int c) {
    // A softmax in FP32 may round to zero.
    return are_probabilities_ ? std::log(std::max<double>(outputs[c], std::numeric_limits<float>::min()))
                              : outputs[c] - normalizer;
  };
  losses_ -= weight * log_probability(label);
  weights_.push_back(weight);
  labels_.push_back(label);
  for (int c = 0; c < classes_ && keeps_; ++c) log_probabilities_.push_back(log_probability(c));
}

// The chance that a sample of the class is ranked above one of the others. A tie counts as half.
std::optional<double> ProbabilityScores::auc_of(int label) const {
  std::vector<std::pair<double, std::size_t>> ranked(labels_.size());
  for (std::size_t i = 0; i < ranked.size(); ++i) ranked[i] = {log_probabilities_[i * classes_ + label], i};
  std::ranges::sort(ranked);
  double wins = 0;
  double own = 0;  // these two are the weights of those ranked lower
  double others = 0;
  for (std::size_t i = 0; i < ranked.size();) {
    double tied_own = 0;
    double tied_others = 0;
    for (const std::size_t first = i;
         i == first || (i < ranked.size() && ranked[i].first == ranked[first].first); ++i)
      (labels_[ranked[i].second] == label ? tied_own : tied_others) += weights_[ranked[i].second];
    wins += tied_own * (others + tied_others / 2);
    own += tied_own;
    others += tied_others;
  }
  return own > 0 && others > 0 ? std::optional(wins / own / others) : std::nullopt;
}

std::optional<double> ProbabilityScores::auc() const {
  if (!keeps_) return std::nullopt;
  if (classes_ == 2) return auc_of(1);
  double sum = 0;
  int count = 0;
  for (int label = 0; label < classes_; ++label) {
    const std::optional<double> own = auc_of(label);
    sum += own.value_or(0);
    count += static_cast<int>(own.has_value());
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace nnladder
