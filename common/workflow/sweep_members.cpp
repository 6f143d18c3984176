#include <deque>

#include "common/limits.hpp"
#include "common/workflow/roster.hpp"
#include "common/workflow/scorer.hpp"
#include "common/workflow/sweep.hpp"

namespace nnladder {
namespace {

// As many runs as the host should hold the weights of.
class Heat {
 public:
  Heat(const Config& config, const Stages& stages, const SweepControl& control)
      : config_(config), stages_(stages), control_(control) {}

  // Takes the first few, and returns how many. With none, it is full.
  std::size_t add(const Plan& plan, std::span<SweepRun> runs) {
    constexpr std::size_t kParametersHeld = 50'000'000;
    const std::size_t each = plan.ensemble ? plan.ensemble->members : 1;
    std::vector<Recipe> recipes;
    for (const SweepRun& run : runs) {
      const std::size_t first = members_.size() + recipes.size() * each;
      parameters_ += each * plan.job.model.parameter_count;
      if (first > 0 && (first + each > limits::kMembers || parameters_ > kParametersHeld)) break;
      entries_.push_back({&plan, &runs[recipes.size()], first, each});
      recipes.push_back(run.recipe);
    }
    if (plan.ensemble && !recipes.empty()) {
      std::ranges::move(rosters_.emplace_back(plan, config_, stages_, recipes).members,
                        std::back_inserter(members_));
      return recipes.size();
    }
    for (const Recipe& recipe : recipes) {
      Member& member = members_.emplace_back(Member{plan.job, plan.stage, nullptr, false});
      member.job.recipe = recipe;
      if (control_.same_start) member.state = plan.start;
    }
    return recipes.size();
  }

  // Returns how many runs trained at once.
  int train() {
    const MemberControl of_members{
        .most_at_once = control_.most_at_once,
        .keeps_weights = control_.keeps_weights || !rosters_.empty(),
        .keeps_logits = control_.metric > Metric::kAccuracy,
        .changed =
            [this] { std::erase_if(entries_, [this](const Entry& entry) { return tell_if_ended(entry); }); },
        .stop = control_.stop,
        .note = control_.note};
    const Entry first = entries_.front();
    return ceil_div<int>(train_members(*first.plan, members_, of_members), static_cast<int>(first.members));
  }

 private:
  struct Entry {
    const Plan* plan;
    SweepRun* run;
    std::size_t first_member;
    std::size_t members;
  };

  bool tell_if_ended(const Entry& entry) const {
    const std::span members = std::span(members_).subspan(entry.first_member, entry.members);
    if (!std::ranges::all_of(members, &Member::has_ended)) return false;
    const auto network = [&] {
      TrainedNetwork all{entry.plan->schema, {}, entry.plan->job.precision == Precision::kFp64};
      for (const Member& member : members)
        all.members.push_back(
            {member.job.model, member.parameters(), 1.0 / static_cast<double>(members.size())});
      return all;
    };
    SweepRun& run = *entry.run;
    for (const Member& member : members) run.divergence = run.divergence ? run.divergence : member.divergence;
    if (!run.divergence) {
      const Assessment result =
          entry.plan->ensemble ? assess_mixed(*entry.plan, network()) : assess_alone(members.front());
      run.score = value_of(control_.metric, result);
      run.validation = result.metrics;
    }
    control_.ended(run, {members.front().device, network});
    return true;
  }

  Assessment assess_mixed(const Plan& plan, TrainedNetwork network) const {
    return Scorer(std::make_shared<TrainedNetwork>(std::move(network)), config_.placement, stages_, {})
        .assess_conformed(*plan.validation, plan.job.recipe.loss, is_of_probabilities(control_.metric));
  }

  Assessment assess_alone(const Member& member) const {
    if (member.held_logits.empty()) {
      Assessment plain;
      plain.metrics = member.epochs.back().validation.value_or(Metrics());
      return plain;
    }
    ReplayingPredictor replay(member.job.predictor_spec(), member.held_logits);
    return assess(replay, *member.job.validation, member.job.recipe.loss,
                  is_of_probabilities(control_.metric));
  }

  const Config& config_;
  const Stages& stages_;
  const SweepControl& control_;
  std::deque<Roster> rosters_;  // which hold the members' splits
  std::vector<Member> members_;
  std::vector<Entry> entries_;  // that have not been told of
  std::size_t parameters_ = 0;
};

}  // namespace

int sweep_as_members(std::span<const PlannedRuns> all, const Config& config, const Stages& stages,
                     const SweepControl& control) {
  int at_once = 0;
  std::optional<Heat> heat(std::in_place, config, stages, control);
  for (auto [plan, runs] : all) {
    while (!(runs = runs.subspan(heat->add(*plan, runs))).empty()) {
      at_once = std::max(at_once, heat->train());
      if (control.stop()) return at_once;
      heat.emplace(config, stages, control);
    }
  }
  return std::max(at_once, heat->train());
}

}  // namespace nnladder
