// How good a classifier's probabilities are, and not only its first choices.
#pragma once

#include <numeric>
#include <optional>
#include <vector>

namespace nnladder {

class ProbabilityScores {
 public:
  // With `are_probabilities`, the model ends in a softmax of its own.
  ProbabilityScores(int samples, int classes, bool are_probabilities);

  void add(int label, const double* outputs, double weight);

  double log_loss() const { return losses_ / std::accumulate(weights_.begin(), weights_.end(), 0.0); }
  // The area under the ROC curve. With more than two classes it is the mean of each against the rest, over
  // those that occur. Unset if only one occurs, or if there were too many probabilities to keep.
  std::optional<double> auc() const;

 private:
  std::optional<double> auc_of(int label) const;

  int classes_;
  bool are_probabilities_;
  bool keeps_;
  double losses_ = 0;
  std::vector<int> labels_;
  std::vector<double> weights_;
  std::vector<double> log_probabilities_;  // [sample][class]
};

}  // namespace nnladder
