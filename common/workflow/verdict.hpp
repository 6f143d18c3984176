// Whether a finished run learned anything.
#pragma once

#include "common/message.hpp"
#include "common/workflow/assessment.hpp"
#include "common/workflow/plan.hpp"

namespace nnladder {

// Throws Divergence if the engine's weights do far worse on the training samples than the plan's first ones,
// and no better than an even guess.
void require_no_worse(Engine& engine, const Plan& plan, const History& history);

// Set, with the likely cause, if always giving the commonest class or the mean would have done about as well.
std::optional<Message> no_better_than_guessing(const Job& job, const History& history, const Dataset& test,
                                               const Assessment& result);

}  // namespace nnladder
