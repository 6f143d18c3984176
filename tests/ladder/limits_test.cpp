// What a stage does at the edge of its range, and of the card.
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

std::vector<Case> beyond_the_chip() {
  std::vector<Case> cases = awkward_cases();
  cases.push_back({"dense257,relu,dense2", {5, 1, 1}, 4, {}});
  cases.push_back({"dense8,relu,dense33", {5, 1, 1}, 4, {}});
  cases.push_back({"dense8,relu,dense2", {1025, 1, 1}, 4, {}});
  cases.push_back({"dense8,relu,dense2", {5, 1, 1}, 257, {.batch = 257}});
  cases.push_back({"conv33k3,pool2,dense2", {1, 6, 6}, 4, {}});
  cases.push_back({"conv3k3,pool2,dense2", {5, 6, 6}, 4, {}});
  return cases;
}

LADDER_SUITE(OutsideTheRange, {{"outside", beyond_the_chip()}}, true);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OutsideTheRange);

TEST_P(OutsideTheRange, IsRefusedWithTheReason) {
  const std::string refusal = GetParam().stage.limit(make_problem().job);
  EXPECT_TRUE(refusal.starts_with("v4.onchip takes ")) << refusal;
}

Case larger_than_any_card() {
  std::string layers = "conv512k1,";
  for (int i = 0; i < 400; ++i) layers += "tanh,";
  return {layers + "pool128,dense2", {1, 128, 128}, 200, gentle_recipe(200, 0)};
}

LADDER_SUITE(FullGpu, {{"huge", {larger_than_any_card()}, [](const Trial& trial) {
                          return trial.is("v3") || trial.is("v4");
                        }}});

TEST_P(FullGpu, SaysHowMuchMemoryItLacks) {
  const Problem problem = make_problem();
  EXPECT_REFUSAL(engine_for(problem)->load(problem.start), std::runtime_error,
                 "out of GPU memory: this job needs");
}

}  // namespace
}  // namespace nnladder::test
