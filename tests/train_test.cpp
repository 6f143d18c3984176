#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "common/error.hpp"
#include "common/train/stage.hpp"
#include "tests/cases.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

std::vector<int> order_of(int count, std::uint64_t seed, int epoch) {
  const Shuffle shuffle(count, seed, epoch);
  std::vector<int> order(count);
  for (int i = 0; i < count; ++i) order[i] = shuffle(i);
  return order;
}

TEST(Shuffle, IsAPermutationAtAnySize) {
  Random random(0);
  for (int trial = 0; trial < 300; ++trial) {
    const int count = trial < 70 ? trial + 1 : random.between(1, 5000);
    std::vector<int> order = order_of(count, random.next(), trial);
    std::ranges::sort(order);
    for (int i = 0; i < count; ++i) ASSERT_EQ(order[i], i) << count;
  }
}

TEST(Shuffle, DependsOnSeedAndEpoch) {
  EXPECT_EQ(order_of(100, 1, 2), order_of(100, 1, 2));
  EXPECT_NE(order_of(100, 1, 2), order_of(100, 2, 1));
  EXPECT_NE(order_of(100, 1, 2), order_of(100, 1, 3));
}

// Chi-squared with 99 degrees of freedom exceeds 170 once in a hundred thousand.
TEST(Shuffle, LeavesNeighboursUnrelated) {
  for (int epoch = 0; epoch < 5; ++epoch) {
    const std::vector<int> order = order_of(60000, 0, epoch);
    std::vector<int> pairs(100);
    for (std::size_t i = 0; i < order.size(); i += 2) ++pairs[order[i] / 6000 * 10 + order[i + 1] / 6000];
    double chi_squared = 0;
    for (const int count : pairs) chi_squared += std::pow(count - 300, 2) / 300;
    EXPECT_LT(chi_squared, 170);
  }
}

TEST(Schedule, StaysBetweenZeroAndThePeakAtAnyLength) {
  for (const Schedule schedule : {Schedule::kCosine, Schedule::kOneCycle}) {
    for (int steps = 1; steps < 40; ++steps) {
      for (int step = 0; step < steps; ++step) {
        const double rate = scheduled_rate({.rate = 1, .schedule = schedule}, step, steps);
        EXPECT_TRUE(rate > 0 && rate <= 1) << step << " of " << steps;
      }
    }
  }
}

TEST(StageChoice, TakesTheBestThatRunsAndSaysWhy) {
  Stages stages = v1::stages();
  std::string obstacle;
  stages.push_back(
      {"v4.fast", "", {Precision::kBf16, Precision::kTf32}, 99, "", nullptr, nullptr, [&](Precision, int) {
         return obstacle;
       }});
  const Problem bytes({"dense2", {3, 1, 1}, 4, {}});
  const Problem floats({"dense2", {3, 1, 1}, 4, {}, Kind::kFloats});
  EXPECT_EQ(choose_stage(stages, "auto", {}, bytes.job).precision, Precision::kBf16);
  EXPECT_EQ(choose_stage(stages, "auto", {}, floats.job).precision, Precision::kTf32);
  EXPECT_EQ(choose_stage(stages, "v1", {}, bytes.job).stage->name, "v1.openmp");
  EXPECT_EQ(choose_stage(stages, "auto", Precision::kFp64, bytes.job).note, "");
  EXPECT_REFUSAL(choose_stage(stages, "v1.openmp", Precision::kTf32, bytes.job), InputError,
                 "it has no tf32; use `stage` v4.fast");
  EXPECT_REFUSAL(choose_stage(stages, "v", {}, bytes.job), InputError, "unknown stage 'v'");

  obstacle = "no card";
  EXPECT_EQ(choose_stage(stages, "auto", {}, bytes.job).stage->name, "v1.openmp");
  EXPECT_EQ(choose_stage(stages, "auto", {}, bytes.job).note, "no card");
  EXPECT_REFUSAL(choose_stage(stages, "v4", {}, bytes.job), InputError, "no card; use `stage` v1.openmp");
}

TEST(StageChoice, TakesBf16OnTheCpuToClassifyBytesIfTheCpuHasIt) {
  const Problem bytes({"dense2", {3, 1, 1}, 4, {}});
  const Problem floats({"dense2", {3, 1, 1}, 4, {}, Kind::kFloats});
  const Stages newer{v1::openmp_stage(v1::Simd::kAvx512Bf16)};
  const Stages older{v1::openmp_stage(v1::Simd::kAvx512)};
  EXPECT_EQ(choose_stage(newer, "auto", {}, bytes.job).precision, Precision::kBf16);
  EXPECT_EQ(choose_stage(newer, "auto", {}, floats.job).precision, Precision::kFp32);
  EXPECT_EQ(choose_stage(older, "auto", {}, bytes.job).precision, Precision::kFp32);
  EXPECT_EQ(choose_stage(older, "auto", {}, bytes.job).note, "");
  EXPECT_REFUSAL(choose_stage(older, "auto", Precision::kBf16, bytes.job), InputError,
                 "this CPU has neither AVX-512 BF16 nor AMX; use `stage` v1.openmp `precision` fp32");
}

TEST(StageChoice, TakesFp16ForRealValuesThatItHolds) {
  Stages stages = v1::stages();
  stages.push_back({"v4.wide", "", {Precision::kBf16, Precision::kFp16, Precision::kTf32}, 98});
  stages.push_back({"v4.narrow", "", {Precision::kBf16, Precision::kFp16}, 99});
  Problem problem({"dense2", {3, 1, 1}, 4, {}, Kind::kRegression});
  Dataset test = *problem.data;
  const auto chosen = [&](const char* name, std::optional<Precision> wanted = {}) {
    const Choice choice = choose_stage(stages, name, wanted, problem.job, {nullptr, &test});
    return choice.stage->name + " " + std::string(name_of(choice.precision));
  };
  EXPECT_EQ(chosen("auto"), "v4.narrow fp16");
  for (float* value : {&problem.data->floats.edit()[5], &problem.data->targets[2], &test.floats.edit()[7],
                       &test.targets[1]}) {
    const float before = std::exchange(*value, -2000);
    EXPECT_EQ(chosen("auto"), "v4.wide tf32");
    EXPECT_EQ(chosen("auto", Precision::kFp16), "v4.narrow fp16");
    *value = 7e4;
    EXPECT_EQ(chosen("auto"), "v4.wide tf32");
    EXPECT_EQ(chosen("v4.narrow"), "v4.narrow bf16");
    EXPECT_REFUSAL(chosen("auto", Precision::kFp16), InputError,
                   "70000, is outside FP16's range; use `stage` v4.wide `precision` tf32");
    *value = before;
  }
  for (Dataset* data : {problem.data.get(), &test}) {
    for (float& value : data->floats.edit()) value *= 1e-6F;
  }
  EXPECT_EQ(chosen("auto"), "v4.wide tf32");
}

TEST(StageChoice, GivesAPredictorBf16OnlyToClassifyBytes) {
  Stages stages = v1::stages();
  stages.push_back({"v4.fast", "", {Precision::kBf16, Precision::kTf32, Precision::kFp32}, 99});
  const auto chosen = [&](bool bytes, bool has_classes, std::optional<Precision> wanted = {}) {
    const Choice choice =
        choose_predictor(stages, "auto", wanted, {.model = {}, .bytes = bytes}, has_classes);
    return choice.stage->name + " " + std::string(name_of(choice.precision));
  };
  EXPECT_EQ(chosen(true, true), "v4.fast bf16");
  EXPECT_EQ(chosen(false, true), "v4.fast fp32");
  EXPECT_EQ(chosen(true, false), "v4.fast fp32");
  EXPECT_EQ(chosen(true, true, Precision::kFp64), "v1.openmp fp64");
}

}  // namespace
}  // namespace nnladder::test
