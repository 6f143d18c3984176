// FP16 at both ends of its range.
#include <cmath>

#include "common/validation/compare.hpp"
#include "common/validation/harness.hpp"
#include "common/workflow/loop.hpp"
#include "tests/ladder/trial.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

// Momentum, so that the first moment after one step is the gradient itself.
constexpr Recipe kShowsGradients{.batch = 16, .rate = 1e-9, .momentum = 0.5};

LADDER_SUITE(Fp16, {{"range",
                     {{"dense16,tanh,dense16,tanh,dense4", {20, 1, 1}, 100, kShowsGradients},
                      {"dense16,tanh,dense16,tanh,dense40", {20, 1, 1}, 100, kShowsGradients, Kind::kFloats},
                      {"conv4k3,pool2,tanh,dense16,tanh,dense4", {1, 6, 6}, 100, kShowsGradients}},
                     [](const Trial& trial) { return trial.precision == Precision::kFp16; }}});

// Of layer 0, 1 or 2. Its biases become zero.
void scale_layer(Problem& problem, int layer, double factor) {
  for (const int part : {0, 1}) {
    const Tensor tensor = problem.job.model.tensors().at(2 * layer + part);
    for (double& value : std::span(problem.start.parameters).subspan(tensor.offset, tensor.size))
      value *= part == 0 ? factor : 0;
  }
}

State after_steps(Engine& engine, const Problem& problem, int steps) {
  std::vector<Score> scores;
  run_steps(engine, problem.start, steps, scores);
  for (const Score& score : scores) EXPECT_TRUE(std::isfinite(score.loss));
  return engine.state();
}

// Returns the largest gradient of the first layer's biases.
double expect_exact_gradients(Engine& engine, const Problem& problem, int steps) {
  Job exact = problem.job;
  exact.precision = Precision::kFp64;
  const std::vector<double> wanted = after_steps(*v1::make_sequential(exact), problem, steps).first_moment;
  const std::vector<double> actual = after_steps(engine, problem, steps).first_moment;
  const auto part = [](const std::vector<double>& all, const Tensor& tensor) {
    return std::span(all).subspan(tensor.offset, tensor.size);
  };
  for (const Tensor& tensor : exact.model.tensors()) {
    EXPECT_LE(relative_error(part(actual, tensor), part(wanted, tensor)),
              tolerance_for(Precision::kFp16, exact.model).update)
        << tensor.name;
  }
  const auto biases = part(wanted, exact.model.tensors().at(1));
  return std::max(std::ranges::max(biases), -std::ranges::min(biases));
}

TEST_P(Fp16, KeepsGradientsBelowItsSmallestNumber) {
  Problem problem = make_problem();
  scale_layer(problem, 1, 0x1p-11);
  scale_layer(problem, 2, 0x1p-11);
  EXPECT_LT(expect_exact_gradients(*engine_for(problem), problem, 1), 0x1p-22);
}

// The activations stay small, and the gradient grows on its way back.
void make_gradients_overflow(Problem& problem) {
  scale_layer(problem, 0, 0x1p-11);
  scale_layer(problem, 1, 0x1p10);
}

TEST_P(Fp16, SkipsNoStepWhenGradientsOverflow) {
  Problem problem = make_problem();
  problem.job.recipe.rate = 1e-12;
  make_gradients_overflow(problem);
  EXPECT_GT(expect_exact_gradients(*engine_for(problem), problem, 3), kLargestFp16 / 1024);
}

TEST_P(Fp16, RepeatsItsBitsAroundOverflows) {
  Problem problem = make_problem();
  make_gradients_overflow(problem);
  const int steps = problem.job.steps_per_epoch();
  const State whole = after_steps(*engine_for(problem), problem, steps);
  const auto engine = engine_for(problem);
  engine->load(problem.start);
  Score score;
  for (int step = 0; step < steps; ++step) engine->train({0, step, 1}, {&score, 1});
  EXPECT_EQ(engine->state().parameters, whole.parameters);
  EXPECT_EQ(engine->state().first_moment, whole.first_moment);
}

TEST_P(Fp16, StopsWithItsWeightsUntouchedWhenActivationsOverflow) {
  Problem problem = make_problem();
  scale_layer(problem, 2, 0x1p20);
  const auto engine = engine_for(problem);
  engine->load(problem.start);
  History history;
  EXPECT_REFUSAL(
      train_epochs(*engine, history), std::runtime_error,
      "step 1 of epoch 1: the loss is not finite; try a lower `learning_rate`, or `precision` fp32");
  EXPECT_EQ(engine->state().parameters, problem.start.parameters);
}

}  // namespace
}  // namespace nnladder::test
