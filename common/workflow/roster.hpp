// Who is in an ensemble: each member's model, recipe, hold-out and start.
#pragma once

#include "common/workflow/member.hpp"

namespace nnladder {

class Roster {
 public:
  // Of a plan that has an ensemble. The plan and the stages must outlive this. For a sweep, it has
  // the ensemble once for each recipe, and leaves the plan's validation samples to the sweep.
  Roster(const Plan& plan, const Config& config, const Stages& stages, std::span<const Recipe> swept = {});
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;

  std::vector<Member> members;  // setting after setting
  std::vector<double> shares;   // those of the weights that they start from, or else equal ones

  int settings() const { return static_cast<int>(members.size()) / each_; }
  std::span<const Member> of_setting(int setting) const {
    return std::span(members).subspan(setting * each_, each_);
  }

 private:
  void add_from_file(const Plan& plan);
  void add_settings(const Plan& plan, const Config& config);
  void repeat_for(std::span<const Recipe> recipes);

  int each_;  // members of a setting
  std::vector<ListedSplit> splits_;
};

}  // namespace nnladder
