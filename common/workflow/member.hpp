// Many runs on one data set, each of which keeps its best epoch on the samples that it holds out.
#pragma once

#include "common/workflow/plan.hpp"

namespace nnladder {

struct Member {
  Job job;  // on all the training samples
  const Stage* stage = nullptr;
  const ListedSplit* split =
      nullptr;  // of those. If it is null, it is scored on the plan's validation samples.

  bool keeps_best = true;  // else only its last epoch is scored, and that one counts as its best

  State state{};  // where it has got to. Empty: at its seed's first weights.
  History epochs{};
  std::optional<BestEpoch> best{};
  bool is_closed = false;  // it finished before a resumption, and is only scored again
  double done = 0;         // the share of its steps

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
  // What is wanted of those that have finished. The rest may be left out.
  bool keeps_states = false;
  bool keeps_weights = true;
  bool keeps_logits = true;
  // These run on the calling thread, about ten times a second, and no member changes meanwhile.
  std::function<void()> changed = [] {};
  std::function<bool()> stop = [] { return false; };
  Note note{};
};

// Trains each from where it is, the first ones first. A member that diverges is marked so, and the others go
// on. Returns how many trained at once.
int train_members(const Plan& plan, std::span<Member> members, const MemberControl& control);

// The part of that for a stage that has a cohort. It leaves in `members` those that need an engine of their
// own: they have another stage, or overflowed FP16, or their result needs a closer look.
int train_in_cohorts(const Plan& plan, std::vector<Member*>& members, const MemberControl& control);

State start_of(const Member& member, int threads);

// The listed samples, each weighted as the recipe's loss weights it, with its class's weight too.
Dataset weighted_view(const Dataset& data, std::span<const int> samples, const Job& job);

// All the samples that a member without a split is scored on, likewise.
Dataset weighted_validation(const Job& job);

}  // namespace nnladder
