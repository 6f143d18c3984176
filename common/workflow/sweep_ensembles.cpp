#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/workflow/roster.hpp"
#include "common/workflow/scorer.hpp"
#include "common/workflow/sweep.hpp"

namespace nnladder {

int sweep_ensembles(const Plan& plan, const Config& config, const Stages& stages, std::span<SweepRun> runs,
                    const SweepControl& control) {
  constexpr std::size_t kParametersHeld = 50'000'000;
  const std::size_t members_held =
      std::min<std::size_t>(limits::kMembers, kParametersHeld / plan.job.model.parameter_count);
  const std::size_t runs_held = std::max<std::size_t>(1, members_held / plan.ensemble->members);
  int at_once = 0;
  for (std::size_t first = 0; first < runs.size() && !control.stop(); first += runs_held) {
    const std::span<SweepRun> held = runs.subspan(first, std::min(runs_held, runs.size() - first));
    std::vector<Recipe> recipes(held.size());
    std::ranges::transform(held, recipes.begin(), &SweepRun::recipe);
    Roster roster(plan, config, stages, recipes);
    const auto validate_if_ended = [&](SweepRun& run) {
      const std::span<const Member> members = roster.of_setting(static_cast<int>(&run - held.data()));
      if (run.validation || run.divergence || !std::ranges::all_of(members, &Member::has_ended)) return;
      const auto network = std::make_shared<TrainedNetwork>(
          TrainedNetwork{plan.schema, {}, plan.job.precision == Precision::kFp64});
      for (const Member& member : members) {
        network->members.push_back(
            {member.job.model, member.parameters(), roster.shares[network->members.size()]});
        if (member.divergence) run.divergence = member.divergence;
      }
      if (!run.divergence) {
        const Assessment result =
            Scorer(network, config.placement, stages, {})
                .assess_conformed(*plan.validation, run.recipe.loss, is_of_probabilities(control.metric));
        run.score = value_of(control.metric, result);
        run.validation = result.metrics;
      }
      control.ended(run, {members.front().device, [&] { return *network; }});
    };
    const MemberControl of_members{.most_at_once = control.most_at_once,
                                   .changed = [&] { std::ranges::for_each(held, validate_if_ended); },
                                   .stop = control.stop,
                                   .note = control.note};
    at_once = std::max(at_once, train_members(plan, roster.members, of_members));
  }
  return ceil_div(at_once, plan.ensemble->members);
}

}  // namespace nnladder
