#include "common/workflow/training.hpp"

#include "common/workflow/ensemble.hpp"
#include "common/workflow/single_run.hpp"

namespace nnladder {

std::unique_ptr<Training> Training::of(const Plan& plan, const Config& config, const Stages& stages,
                                       const Note& note) {
  if (!config.checkpoint_path().empty()) require_writable(config.checkpoint_path());
  if (plan.ensemble) return std::make_unique<Ensemble>(plan, config, stages, note);
  return std::make_unique<SingleRun>(plan, config, note);
}

}  // namespace nnladder
