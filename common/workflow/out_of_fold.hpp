// What members say of the samples that they were not trained on, and the mix that does best on those.
#pragma once

#include "common/workflow/assessment.hpp"
#include "common/workflow/member.hpp"

namespace nnladder {

class OutOfFold {
 public:
  // Of the samples that any of them held out. Each member has its logits for those.
  explicit OutOfFold(std::span<const Member* const> members);

  // [sample][output]: the mean of those that held the sample out, by their shares if any are given. These
  // members must cover the same samples.
  std::vector<double> logits_of(std::span<const Member* const> members,
                                std::span<const double> shares = {}) const;

  Metrics score(std::span<const double> logits) const;  // on one thread
  Assessment assess(std::span<const double> logits) const;

  // A share for each candidate's logits, of which most are 0. They add up to 1.
  std::vector<double> best_mix(const std::vector<std::vector<double>>& candidates) const;

 private:
  const Job& job_;
  std::vector<int> places_;  // of each training sample among those held out
  Dataset held_;
};

}  // namespace nnladder
