// Hopper's own kernels give the same results as the others, so only their launches show that they are chosen.
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

LADDER_SUITE(Hopper, {{"patch", {patch_cases().front(), extended_patch_cases().front()}, takes_patch_case}});
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Hopper);

TEST_P(Hopper, ConvolvesOnWgmmaInAllThreeDirections) {
  constexpr unsigned kMostThreadsOfTheOthers = 256;
  const Problem problem = make_problem();
  const auto engine = engine_for(problem);
  engine->load(problem.start);
  Score score;
  const auto activities =
      engine->profiler()->record(Timing::kAlone, [&] { engine->train({0, 0, 1}, {&score, 1}); });
  for (const std::string name : {"conv_forward", "conv_backward", "conv_update"}) {
    const bool on_wgmma = std::ranges::any_of(activities, [&](const Activity& one) {
      return one.work.name == name && one.shape.block[0] > kMostThreadsOfTheOthers;
    });
    EXPECT_EQ(on_wgmma, has_wgmma()) << name;
  }
}

}  // namespace
}  // namespace nnladder::test
