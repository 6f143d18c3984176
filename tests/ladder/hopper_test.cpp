// Hopper's own kernels, and fused ones, give the same results as the others, so only their launches show that
// they are chosen.
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

std::vector<Activity> launches_of(Engine& engine, const State& start) {
  engine.load(start);
  Score score;
  return engine.profiler()->record(Timing::kAlone, [&] { engine.train({0, 0, 1}, {&score, 1}); });
}

bool includes(const std::vector<Activity>& launches, std::string_view name) {
  return std::ranges::any_of(launches, [&](const Activity& one) { return one.work.name == name; });
}

LADDER_SUITE(Hopper, {{"patch", {patch_cases().front(), extended_patch_cases().front()}, takes_patch_case}});

TEST_P(Hopper, ConvolvesOnWgmmaInAllThreeDirections) {
  constexpr unsigned kMostThreadsOfTheOthers = 256;
  const Problem problem = make_problem();
  const auto activities = launches_of(*engine_for(problem), problem.start);
  for (const std::string name : {"conv_forward", "conv_backward", "conv_update"}) {
    const bool on_wgmma = std::ranges::any_of(activities, [&](const Activity& one) {
      return one.work.name == name && one.shape.block[0] > kMostThreadsOfTheOthers;
    });
    EXPECT_EQ(on_wgmma, has_wgmma()) << name;
  }
}

LADDER_SUITE(NormBesidePatches, {{"patch", {airbench_patch_cases().front()}, takes_patch_case}});

TEST_P(NormBesidePatches, GetsItsSumsFromTheConvolutions) {
  const Problem problem = make_problem();
  const auto launches = launches_of(*engine_for(problem), problem.start);
  const auto count = [&](std::string_view name) {
    return std::ranges::count_if(launches, [&](const Activity& one) { return one.work.name == name; });
  };
  EXPECT_EQ(count("moments"), 0);
  EXPECT_EQ(count("norm_sums"), has_wgmma() ? 0 : 1);
}

// Only in the first group does a case have enough samples for each SM.
LADDER_SUITE(Bands, {{"band", band_cases(), takes_band_case}, {"small", band_cases(), takes_band_case}});

// The implicit GEMM would have more threads for these filters, or 32 x 32 tiles.
TEST_P(Bands, GiveTheWeightGradientWhereTheyPay) {
  const Problem problem = make_problem();
  const bool has_band =
      std::ranges::any_of(launches_of(*engine_for(problem), problem.start), [](const Activity& one) {
        return one.work.name == std::string_view("conv_update") && one.shape.block[0] == 128;
      });
  EXPECT_EQ(has_band, GetParam().group == "band");
}

// On a card that has clusters, so that these cases do not test the grid kernel by mistake.
LADDER_SUITE(Cluster, {{"cluster", cluster_cases(), is_on_chip}});

TEST_P(Cluster, TrainsASmallMlp) {
  const Problem problem = make_problem();
  const bool has_cluster =
      std::ranges::any_of(launches_of(*engine_for(problem), problem.start), [](const Activity& one) {
        return one.work.name == std::string_view("mlp_steps") && one.shape.grid[0] == 16 &&
               one.shape.block[0] == 256;
      });
  EXPECT_EQ(has_cluster, has_clusters());
}

LADDER_SUITE(SmallCnn,
             {{"small",
               {{"conv9k3,relu,conv9k3,pool2,relu,dense30,relu,dense10", {1, 8, 10}, 9, gentle_recipe(9, 0)}},
               is_on_chip}});

TEST_P(SmallCnn, IsOneLaunchOnEveryCard) {
  const Problem problem = make_problem();
  const auto launches = launches_of(*engine_for(problem), problem.start);
  EXPECT_TRUE(includes(launches, "cnn_steps"));
  for (const char* name : {"gather", "convs_forward", "dense_forward", "head", "dense_update"})
    EXPECT_FALSE(includes(launches, name)) << name;
}

}  // namespace
}  // namespace nnladder::test
