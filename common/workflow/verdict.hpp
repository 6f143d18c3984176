// Whether a finished run learned anything.
#pragma once

#include "common/message.hpp"
#include "common/workflow/assessment.hpp"
#include "common/workflow/loop.hpp"

namespace nnladder {

// Set, with the likely cause, if always giving the commonest class or the mean would have done about as well.
std::optional<Message> no_better_than_guessing(const Job& job, const History& history, const Dataset& test,
                                               const Assessment& result);

}  // namespace nnladder
