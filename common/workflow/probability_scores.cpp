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

void ProbabilityScores::add(int label, const double* outputs) {
  const double normalizer = log_sum_exp(outputs, classes_);
  const auto log_probability = [&](int c) {
    // A softmax in FP32 may round to zero.
    return are_probabilities_ ? std::log(std::max<double>(outputs[c], std::numeric_limits<float>::min()))
                              : outputs[c] - normalizer;
  };
  losses_ -= log_probability(label);
  labels_.push_back(label);
  for (int c = 0; c < classes_ && keeps_; ++c) log_probabilities_.push_back(log_probability(c));
}

// The chance that a sample of the class is ranked above one of the others. A tie counts as half.
std::optional<double> ProbabilityScores::auc_of(int label) const {
  std::vector<double> own;
  std::vector<double> others;
  for (std::size_t i = 0; i < labels_.size(); ++i)
    (labels_[i] == label ? own : others).push_back(log_probabilities_[i * classes_ + label]);
  if (own.empty() || others.empty()) return std::nullopt;
  std::ranges::sort(own);
  double wins = 0;
  for (const double other : others) {
    const auto [first, end] = std::equal_range(own.begin(), own.end(), other);
    wins += static_cast<double>(own.end() - end) + static_cast<double>(end - first) / 2;
  }
  return wins / static_cast<double>(own.size()) / static_cast<double>(others.size());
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
