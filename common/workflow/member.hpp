// Many runs on one data set, each of which keeps its best epoch on the samples that it holds out.
#pragma once

#include "common/workflow/plan.hpp"

namespace nnladder {

struct Member {
  Job job;  // on all the training samples
  const Stage* stage = nullptr;
  const ListedSplit* split =
      nullptr;  // of those. If it is null, it is scored on the plan's validation samples.

  State state{};  // where it has got to. Empty: at its seed's first weights.
  History epochs{};
  std::optional<BestEpoch> best{};
  double done = 0;  // the share of its steps

  // Once it has ended, one of these is set.
  bool is_finished = false;
  std::optional<Message> divergence{};
  std::vector<double> held_logits{};  // of its best epoch, or if it was stopped, of the best so far
  std::string device{};

  bool has_ended() const { return is_finished || divergence; }
  // Those of its best epoch, or before any, its present ones. Empty if it has not begun.
  const std::vector<double>& parameters() const { return best ? best->parameters : state.parameters; }
};

struct MemberControl {
  std::optional<int> patience{};
  int most_at_once = 1024;
  bool shows_states = false;  // to `changed`, as of each member's last whole epoch
  bool keeps_states = false;  // of those that have finished
  // These run on the calling thread, about ten times a second, and no member changes meanwhile.
  std::function<void()> changed = [] {};
  std::function<bool()> stop = [] { return false; };
  Note note{};
};

// Trains each from where it is, the first ones first. A member that diverges is marked so, and the others go
// on. Returns how many trained at once.
int train_members(const Plan& plan, std::span<Member> members, const MemberControl& control);

// The listed samples, each weighted as the recipe's loss weights it, with its class's weight too.
Dataset weighted_view(const Dataset& data, std::span<const int> samples, const Job& job);

// All the samples that a member without a split is scored on, likewise.
Dataset weighted_validation(const Job& job);

}  // namespace nnladder
