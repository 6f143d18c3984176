// What was understood of the data, which `train` says before it starts.
#pragma once

#include "app/output.hpp"
#include "common/workflow/plan.hpp"

namespace nnladder {

Json summary_as_json(const Plan& plan);
std::vector<std::string> summary_as_lines(const Plan& plan);

}  // namespace nnladder
