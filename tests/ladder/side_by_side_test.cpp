// What a sweep asks of v4.onchip: runs that share the card, and scores that are computed there.
#include <fmt/format.h>

#include <future>

#include "common/validation/harness.hpp"
#include "common/workflow/sweep.hpp"
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

// For the cluster, where there is one, and for the grid.
std::vector<Case> shared_cases() {
  const int samples = emulated() ? 40 : 2500;
  return {{"dense40,relu,dense10", {140, 1, 1}, samples, gentle_recipe(20, 1)},
          {emulated() ? "dense40,tanh,dense20,tanh,dense35" : "dense100,tanh,dense50,tanh,dense35",
           {emulated() ? 70 : 784, 1, 1},
           samples,
           gentle_recipe(emulated() ? 33 : 128, 2, Loss::kMse),
           Kind::kRegression}};
}

LADDER_SUITE(RunGroup, {{"shared", shared_cases(), is_on_chip}});

TEST_P(RunGroup, GivesEachRunTheBitsThatItHasAlone) {
  const Problem problem = make_problem();
  const auto parameters_from = [&](const Engine::Maker& make, int seed) {
    Job job = problem.job;
    job.recipe.seed = seed;
    const auto engine = make(job);
    std::vector<Score> scores;
    run_steps(*engine, problem.start, emulated() ? 2 : 100, scores);
    return engine->state().parameters;
  };
  const int runs = emulated() ? 2 : 12;
  const SideBySide group = GetParam().stage.side_by_side(problem.job, runs, runs);
  EXPECT_GT(group.at_once, 1);
  const auto policy = emulated() ? std::launch::deferred : std::launch::async;  // it has one thread
  std::vector<std::future<std::vector<double>>> together(group.at_once);
  for (int seed = 0; seed < group.at_once; ++seed)
    together[seed] = std::async(policy, parameters_from, group.make, seed);
  for (int seed = 0; seed < group.at_once; ++seed)
    EXPECT_TRUE(together[seed].get() == parameters_from(GetParam().stage.make, seed)) << seed;
}

// Each run's validation loss or its divergence, from a sweep.
std::vector<std::string> outcomes(const Stage& stage, const Problem& problem, int most_at_once) {
  Plan plan;
  plan.job = problem.job;
  plan.stage = &stage;
  plan.start = problem.start;
  std::vector<SweepRun> runs(37, {problem.job.recipe});  // three waves, the last a short one
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Recipe& recipe = runs[i].recipe;
    recipe.seed += i / 5;
    recipe.rate *= i % 9 == 2 ? 1e30 : 1 + 0.1 * static_cast<double>(i);
    if (i % 4 == 1) recipe.momentum = 0;
    recipe.weight_decay = 0.01 * static_cast<double>(i % 3);
  }
  train_side_by_side(plan, runs, {.most_at_once = most_at_once});
  std::vector<std::string> found;
  for (const SweepRun& run : runs) {
    if (run.validation) found.push_back(fmt::format("{:a}", run.validation->loss));
    if (run.divergence) found.push_back(run.divergence->text());
  }
  EXPECT_EQ(found.size(), runs.size());
  return found;
}

// The emulator has one thread.
LADDER_SUITE(Sweep, {{"shared", shared_cases(),
                      [](const Trial& trial) { return trial.is("v4.onchip") && !emulated(); }}});

TEST_P(Sweep, EndsEachRunAsItWouldAlone) {
  Problem problem = make_problem();
  problem.job.validation = problem.job.data;
  for (const int epochs : {2, 900}) {  // the second is more steps than a wave takes between two waits
    problem.job.recipe.epochs = epochs;
    const std::vector<std::string> alone = outcomes(GetParam().stage, problem, 1);
    EXPECT_EQ(outcomes(GetParam().stage, problem, 1024), alone);
    EXPECT_TRUE(alone[2].starts_with("training diverged at step")) << alone[2];
    EXPECT_TRUE(alone[0].starts_with("0x")) << alone[0];
    if (GetParam().precision != Precision::kBf16 || problem.job.model.layers.size() > 3) break;
  }
}

TEST_P(RunGroup, ScoresOnTheGpuAsThePredictorDoes) {
  Problem problem = make_problem();
  Case other = GetParam().description;
  other.recipe.seed += 1;
  other.samples = emulated() ? 21 : 4500;
  const Problem held_out(other);
  problem.job.validation = held_out.data.get();
  const auto engine = engine_for(problem);
  engine->load(problem.start);
  for (const auto& [data, count] : {std::pair{held_out.data.get(), other.samples}, {problem.data.get(), 4}}) {
    const Metrics wanted = evaluate(engine->predictor(), data->samples(), count, problem.job.recipe.loss);
    const Metrics actual = engine->metrics_on(*data, count);
    EXPECT_NEAR(actual.loss, wanted.loss, 1e-12);
    EXPECT_EQ(actual.accuracy, wanted.accuracy);
  }
}

}  // namespace
}  // namespace nnladder::test
