// Whether a finished run learned anything.
#pragma once

#include "common/message.hpp"
#include "common/workflow/assessment.hpp"
#include "common/workflow/plan.hpp"

namespace nnladder {

// The weights that a run was given.
struct Outset {
  const State& state;
  bool is_resumed;
  bool is_warm;  // they were trained before this run
};

// Throws Divergence if the engine's weights do far worse on the training samples than its first ones,
// and no better than an even guess.
void require_no_worse(Engine& engine, const Outset& outset, const History& history);

// Whether a run with that loss on held-out samples calls for this check.
bool may_be_worse(const Job& job, double loss, bool is_warm);

// Set, with the likely cause, if always giving the commonest class or the mean would have done about as well.
std::optional<Message> no_better_than_guessing(const Job& job, const History& history, const Dataset& test,
                                               const Assessment& result);

}  // namespace nnladder
