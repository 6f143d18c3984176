// What `train` says of an ensemble, and of the search that chose it.
#pragma once

#include "app/output.hpp"
#include "common/workflow/training.hpp"

namespace nnladder {

std::string describe(const EnsemblePart& part, const Plan& plan);  // as it ends
std::vector<std::string> ensemble_as_lines(const EnsembleReport& report, const Plan& plan);
Json ensemble_as_json(const EnsembleReport& report, const Plan& plan);

}  // namespace nnladder
