// v4.ensemble with many members: none of them can tell.
#include "common/validation/compare.hpp"
#include "common/workflow/member.hpp"
#include "common/workflow/single_run.hpp"
#include "library/all_stages.hpp"
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

// The first fits into one block's shared memory. The second takes several rounds there, or a team.
std::vector<Case> member_cases() {
  const int samples = emulated() ? 90 : 3000;
  Recipe weighted = gentle_recipe(emulated() ? 40 : 256, 3);
  weighted.class_weights.balanced = true;
  weighted.schedule = Schedule::kOneCycle;
  return {{"bins4,dense20,relu,dropout0.2,dense3", {5, 1, 1}, samples, weighted, Kind::kWeighted},
          {emulated() ? "dense33,gelu,dense2" : "dense200,gelu,dense130,relu,dense20",
           {emulated() ? 500 : 200, 1, 1},
           samples,
           gentle_recipe(emulated() ? 70 : 300, 1, Loss::kMse),
           Kind::kRegression}};
}

LADDER_SUITE(Cohorts,
             {{"members", member_cases(), [](const Trial& trial) { return trial.is("v4.ensemble"); }}});

// Of other seeds, folds, lengths and optimizers. The second diverges.
std::vector<Member> members_of(const Problem& problem, const Stage& stage,
                               const std::vector<ListedSplit>& splits) {
  std::vector<Member> members;
  for (const ListedSplit& split : splits) {
    const auto i = static_cast<int>(members.size());
    Recipe& recipe = members.emplace_back(Member{problem.job, &stage, &split}).job.recipe;
    recipe.seed += i;
    recipe.epochs = 2 + i % 2;
    recipe.rate *= i == 1 ? 1e30 : 1 + i % 7;
    if (i % 3 == 2) recipe.optimizer = Optimizer::kSgd;
  }
  return members;
}

Plan plan_of(const Problem& problem, const Stage& stage) {
  Plan plan;
  plan.job = problem.job;
  plan.stage = &stage;
  return plan;
}

TEST_P(Cohorts, GiveEachMemberTheBitsAndTheBestEpochThatItHasAlone) {
  const Problem problem = make_problem();
  const Stage& stage = GetParam().stage;
  const std::vector<ListedSplit> splits = list_folds(*problem.data, 5, emulated() ? 5 : 150);
  std::vector<Member> members = members_of(problem, stage, splits);
  train_members(plan_of(problem, stage), members, {.keeps_states = true});
  EXPECT_TRUE(members[1].divergence.has_value());

  for (const std::size_t i : {std::size_t{0}, std::size_t{2}, members.size() - 1}) {
    const Member& member = members[i];
    const Dataset kept = view_of(*problem.data, member.split->kept);
    const Dataset held = weighted_view(*problem.data, member.split->held, member.job);
    Job job = member.job;
    job.data = &kept;
    const auto alone = stage.make(job);
    alone->load(initial_state(job.model, job.recipe.initialization, job.recipe.seed));
    History history;
    std::optional<BestEpoch> best;
    train_epochs(*alone, history, {.end_epoch = [&](int epoch, const EpochResult& result) {
      const Metrics metrics = keep_if_best(*alone, held, epoch, best);
      const EpochResult& own = member.epochs.at(epoch);
      EXPECT_NEAR(own.total.loss, result.total.loss, 1e-9 * result.total.loss);
      EXPECT_EQ(own.total.correct, result.total.correct);
      EXPECT_NEAR(own.validation.value_or(Metrics()).loss, metrics.loss, 0.01 * metrics.loss);
    }});
    ASSERT_TRUE(member.is_finished && member.best && best) << i;
    EXPECT_TRUE(member.state.parameters == alone->state().parameters) << i;
    EXPECT_TRUE(member.state.first_moment == alone->state().first_moment) << i;
    EXPECT_TRUE(member.parameters() == best.value_or(BestEpoch()).parameters) << i;
    alone->load({member.parameters(), {}, {}});
    EXPECT_LT(relative_error(member.held_logits, logits_of(alone->predictor(), held)), 0.02) << i;
  }
}

TEST_P(Cohorts, RepeatTheirBitsWithOtherTeamsAndAcrossAStop) {
  const Problem problem = make_problem();
  const Stage& stage = GetParam().stage;
  const std::vector<ListedSplit> splits = list_folds(*problem.data, 5, emulated() ? 3 : 40);
  const auto results = [&](int most_at_once, bool stops) {
    std::vector<Member> members = members_of(problem, stage, splits);
    const MemberControl control{
        .most_at_once = most_at_once, .keeps_states = true, .stop = [&] { return stops; }};
    train_members(plan_of(problem, stage), members, control);
    members.erase(members.begin() + 1);
    if (std::exchange(stops, false)) train_members(plan_of(problem, stage), members, control);
    std::vector<std::vector<double>> all;
    for (const Member& member : members) all.insert(all.end(), {member.parameters(), member.held_logits});
    return all;
  };
  const auto first = results(1024, false);
  for (int repeat = 0; repeat < (emulated() ? 1 : 200); ++repeat)
    ASSERT_TRUE(results(emulated() ? 1 : 4 + repeat % 37, repeat % 2 == 0) == first) << repeat;
}

TEST_P(Cohorts, PredictInOnePassAsTheyDoOneByOne) {
  const Problem problem = make_problem();
  Case other = GetParam().description;
  other.layers = "bins9,dense300,tanh,dense" + std::to_string(problem.job.model.outputs());
  const Problem wider(other);
  const std::vector<TrainedMember> members{{problem.job.model, problem.start.parameters, 0.25},
                                           {wider.job.model, wider.start.parameters, 0.75}};
  Stages stages = all_stages();
  PredictorSpec spec{problem.job.model, false};
  const auto mixture = stage_called(stages, "v4.graph").make_mixture(spec, members);
  ASSERT_NE(mixture, nullptr);
  std::vector<MixingPredictor::Member> each;
  for (const TrainedMember& member : members) {
    spec.model = member.model;
    each.push_back({stage_called(stages, "v1.openmp").make_predictor(spec, member.parameters), member.share});
  }
  MixingPredictor one_by_one(each);
  Dataset rows = *problem.data;
  keep_first(rows, emulated() ? 19 : 2999);
  EXPECT_LT(relative_error(logits_of(*mixture, rows), logits_of(one_by_one, rows)), 1e-5);
}

}  // namespace
}  // namespace nnladder::test
