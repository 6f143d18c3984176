// Dropout's mask, augmentation, mirroring at test time, and the recipe of resnet9.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <numeric>

#include "common/error.hpp"
#include "common/train/dropout.hpp"
#include "common/train/scoring.hpp"
#include "common/train/test_views.hpp"
#include "tests/cases.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

// Within five standard errors.
void expect_share(int hits, int count, double share) {
  EXPECT_NEAR(1.0 * hits / count, share, 5 * std::sqrt(share * (1 - share) / count));
}

TEST(Dropout, DropsItsShareAndKeepsTheMean) {
  constexpr int kCount = 200'000;
  for (const double share : {0.0, 0.05, 0.5, 0.9}) {
    const DropoutMask mask(share, 3);
    int dropped = 0;
    for (int i = 0; i < kCount; ++i) {
      const auto factor = mask.factor<double>(7, i);
      dropped += static_cast<int>(factor == 0);
      if (factor != 0) {
        ASSERT_EQ(factor, 1 / (1 - share));
      }
    }
    expect_share(dropped, kCount, share);
  }
}

TEST(Dropout, IsIndependentAcrossValuesLayersStepsEpochsAndSeeds) {
  constexpr int kCount = 100'000;
  Problem problem({"dense2", {3, 1, 1}, 9, gentle_recipe(3, 0)});
  const std::uint32_t key = problem.job.dropout_key({0, 1, 1}, 0);
  EXPECT_EQ(problem.job.dropout_key({0, 0, 2}, 1), key);
  const auto expect_unrelated = [&](std::size_t layer, std::uint32_t other_key, int distance) {
    int same = 0;
    for (int i = 0; i < kCount; ++i)
      same += static_cast<int>(DropoutMask(0.5, 1).keeps(key, i) ==
                               DropoutMask(0.5, layer).keeps(other_key, i + distance));
    expect_share(same, kCount, 0.5);
  };
  for (const int distance : {1, 2, 128, 512, 1024}) expect_unrelated(1, key, distance);
  expect_unrelated(2, key, 0);
  expect_unrelated(1, problem.job.dropout_key({0, 2, 1}, 0), 0);
  expect_unrelated(1, problem.job.dropout_key({1, 1, 1}, 0), 0);
  ++problem.job.recipe.seed;
  expect_unrelated(1, problem.job.dropout_key({0, 1, 1}, 0), 0);
}

TEST(Augmentation, MovesAndMirrorsEachChannelAndLetsBlackIn) {
  std::vector<std::uint8_t> bytes(12);  // 2 x 2 x 3
  std::iota(bytes.begin(), bytes.end(), 1);
  const Samples samples{.bytes = bytes.data(), .features = 12, .byte_scale = {1, -100}};
  const auto seen = [&](int down, int right, bool mirrored) {
    std::vector<double> values(bytes.size());
    for (int i = 0; i < 12; ++i)
      values[i] = PictureView{2, 3, down, right, mirrored}.feature<double>(samples, 0, i) + 100;
    return values;
  };
  EXPECT_EQ(seen(0, 0, true), (std::vector<double>{3, 2, 1, 6, 5, 4, 9, 8, 7, 12, 11, 10}));
  EXPECT_EQ(seen(1, 0, false), (std::vector<double>{0, 0, 0, 1, 2, 3, 0, 0, 0, 7, 8, 9}));
  EXPECT_EQ(seen(-1, -1, false), (std::vector<double>{5, 6, 0, 0, 0, 0, 11, 12, 0, 0, 0, 0}));
}

TEST(Augmentation, ReflectsAsPyTorchPads) {
  const auto sources = [](int down, int right, bool mirrored) {
    std::vector<int> all(12);
    for (int i = 0; i < 12; ++i) all[i] = PictureView{3, 4, down, right, mirrored, true}.source_of(i);
    return all;
  };
  EXPECT_EQ(sources(1, 2, false), (std::vector{6, 5, 4, 5, 2, 1, 0, 1, 6, 5, 4, 5}));
  EXPECT_EQ(sources(-2, -1, true), (std::vector{10, 11, 10, 9, 6, 7, 6, 5, 2, 3, 2, 1}));
}

TEST(Augmentation, AlternatesEachSamplesFlipWhereverItStands) {
  Problem problem({"dense2", {1, 2, 2}, 2000, gentle_recipe(100, 0)});
  problem.job.recipe.augmentation = parse_augmentation("altflip");
  const auto flips_in = [&](int epoch) {
    std::vector<bool> flips(problem.data->count);
    for (int step = 0; step < problem.job.steps_per_epoch(); ++step) {
      const Batch batch = problem.job.batch({epoch, step, 1}, 0);
      for (int row = 0; row < batch.rows; ++row)
        flips[batch.sample(row)] = batch.as_copied().view(row).mirrored;
    }
    return flips;
  };
  std::vector<bool> first = flips_in(0);
  expect_share(static_cast<int>(std::ranges::count(first, true)), problem.data->count, 0.5);
  EXPECT_EQ(flips_in(2), first);
  first.flip();
  EXPECT_EQ(flips_in(1), first);
}

TEST(Augmentation, DrawsEveryViewEquallyOftenAndAnewEachEpoch) {
  constexpr int kCount = 50'000;
  Problem problem({"dense2", {1, 5, 5}, 9, gentle_recipe(3, 0)});
  problem.job.recipe.augmentation = {true, 2};
  const auto view = [&](int epoch, int position) {
    const PictureView one = problem.job.batch({epoch, 0, 1}, 0).view(position);
    return std::tuple(one.down, one.right, one.mirrored);
  };
  std::map<std::tuple<int, int, bool>, int> counts;
  int repeated = 0;
  for (int i = 0; i < kCount; ++i) {
    ++counts[view(0, i)];
    repeated += static_cast<int>(view(0, i) == view(1, i));
  }
  ASSERT_EQ(counts.size(), 50U);
  EXPECT_EQ(counts.begin()->first, std::tuple(-2, -2, false));
  EXPECT_EQ(counts.rbegin()->first, std::tuple(2, 2, true));
  for (const auto& [one, count] : counts) expect_share(count, kCount, 1.0 / 50);
  expect_share(repeated, kCount, 1.0 / 50);
}

TEST(Augmentation, IsParsedStrictly) {
  EXPECT_EQ(parse_augmentation("Shift3, flip").shift, 3);
  EXPECT_FALSE(parse_augmentation("shift3").flip);
  EXPECT_FALSE(parse_augmentation("none").is_on());
  for (const char* text :
       {"shift", "shift0", "shift-1", "flip,flip", "shift1,shift2", "flip,none", "rotate", "flip,"})
    EXPECT_REFUSAL(parse_augmentation(text), InputError, "is not flip, shiftN");
  EXPECT_EQ(parse_augmentation("reflect,altflip,shift2"), (Augmentation{true, 2, true, true}));
  EXPECT_REFUSAL(parse_augmentation("flip,altflip"), InputError, "altflip may stand for flip");
  EXPECT_REFUSAL(parse_augmentation("flip,reflect"), InputError, "has no shift to reflect");
  for (const char* text : {"none", "flip", "shift2", "flip,shift1"})
    EXPECT_EQ(describe(parse_test_views(text)), text);
  EXPECT_REFUSAL(parse_test_views("altflip"), InputError, "is not flip, shiftN");
}

TEST(TestFlip, IsTheMeanOfAPictureAndItsMirrorImage) {
  for (const Kind kind : {Kind::kScaledBytes, Kind::kFloats}) {
    const Problem problem({"conv2k2,tanh,dense3", {2, 3, 4}, 5, gentle_recipe(5, 0), kind});
    const auto plain = v1::make_sequential_predictor(problem.job.predictor_spec(), problem.start.parameters);
    Dataset mirrored = *problem.data;
    for (std::size_t i = 0; i < mirrored.bytes.size(); ++i)
      mirrored.bytes.edit()[i] = problem.data->bytes[i ^ 3U];
    for (std::size_t i = 0; i < mirrored.floats.size(); ++i)
      mirrored.floats.edit()[i] = problem.data->floats[i ^ 3U];
    std::vector<double> means = logits_of(*plain, *problem.data);
    const std::vector<double> others = logits_of(*plain, mirrored);
    ASSERT_NE(means, others);
    for (std::size_t i = 0; i < means.size(); ++i) means[i] = means[i] / 2 + others[i] / 2;
    AveragingPredictor both(*plain, {.flip = true});
    EXPECT_EQ(logits_of(both, *problem.data), means);
  }
}

TEST(ResNet9, HasPyTorchsParametersAndARecipeForEachSize) {
  const Preset colour = find_preset("resnet9", Shape{3, 32, 32}).value_or(Preset());
  EXPECT_EQ(parse_model(colour.layers(10), {3, 32, 32}).trained_count(), 6'573'130U);
  for (const auto& [samples, batch, epochs] :
       {std::tuple{50'000, 512, 24}, {4000, 128, 75}, {100, 32, 100}}) {
    EXPECT_EQ(colour.recipe_for(samples).batch, batch);
    EXPECT_EQ(colour.recipe_for(samples).epochs, epochs);
  }
  EXPECT_TRUE(colour.recipe.augmentation.flip);
  EXPECT_FALSE(find_preset("resnet9", Shape{1, 28, 28}).value_or(colour).recipe.augmentation.flip);
}

}  // namespace
}  // namespace nnladder::test
