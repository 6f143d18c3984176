#include "common/workflow/out_of_fold.hpp"

#include "common/parallel.hpp"
#include "common/train/mixing.hpp"

namespace nnladder {

OutOfFold::OutOfFold(std::span<const Member* const> members) : job_(members.front()->job) {
  if (members.front()->split == nullptr) {
    held_ = weighted_validation(job_);
    return;
  }
  places_.assign(job_.data->count, -1);
  for (const Member* member : members) {
    for (const int sample : member->split->held) places_[sample] = 0;
  }
  std::vector<int> samples;
  for (int sample = 0; sample < job_.data->count; ++sample) {
    if (places_[sample] < 0) continue;
    places_[sample] = static_cast<int>(samples.size());
    samples.push_back(sample);
  }
  held_ = weighted_view(*job_.data, samples, job_);
}

std::vector<double> OutOfFold::logits_of(std::span<const Member* const> members,
                                         std::span<const double> shares) const {
  const std::size_t outputs = held_.outputs();
  std::vector<double> means(held_.count * outputs);
  std::vector<double> totals(held_.count);
  for (std::size_t m = 0; m < members.size(); ++m) {
    const Member* member = members[m];
    const double share = shares.empty() ? 1 : shares[m];
    for (std::size_t i = 0; i < member->held_logits.size() / outputs; ++i) {
      const std::size_t place = member->split != nullptr ? places_[member->split->held[i]] : i;
      totals[place] += share;
      for (std::size_t j = 0; j < outputs; ++j) {
        double& mean = means[place * outputs + j];
        mean += (member->held_logits[i * outputs + j] - mean) * share / totals[place];
      }
    }
  }
  return means;
}

Metrics OutOfFold::score(std::span<const double> logits) const {
  PredictorSpec spec = job_.predictor_spec();
  spec.threads = 1;
  ReplayingPredictor replay(spec, logits);
  return evaluate(replay, held_.samples(), held_.count, job_.recipe.loss);
}

Assessment OutOfFold::assess(std::span<const double> logits) const {
  ReplayingPredictor replay(job_.predictor_spec(), logits);
  return nnladder::assess(replay, held_, job_.recipe.loss, /*scores_probabilities=*/true);
}

// Caruana's ensemble selection (ICML 2004): each round adds whichever candidate, used before or not, gives
// the mean with the lowest loss. The best of those means is kept.
std::vector<double> OutOfFold::best_mix(const std::vector<std::vector<double>>& candidates) const {
  constexpr int kRounds = 12;
  std::vector<double> sum(candidates.front().size());
  std::vector<double> counts(candidates.size());
  std::vector<double> losses(candidates.size());
  std::vector<double> shares;
  double lowest = INFINITY;
  for (int round = 1; round <= kRounds; ++round) {
    in_pieces(candidates.size(), true, job_.threads, [&](std::size_t c, std::size_t end) {
      std::vector<double> mean(sum.size());
      for (; c < end; ++c) {
        for (std::size_t i = 0; i < sum.size(); ++i) mean[i] = (sum[i] + candidates[c][i]) / round;
        losses[c] = score(mean).loss;
      }
    });
    const std::size_t best = std::ranges::min_element(losses) - losses.begin();
    ++counts[best];
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += candidates[best][i];
    if (losses[best] >= lowest && !shares.empty()) continue;
    lowest = losses[best];
    shares = counts;
    for (double& share : shares) share /= round;
  }
  return shares;
}

}  // namespace nnladder
