// The pieces of v1.openmp that stand in for plainer ones.
#include <gtest/gtest.h>

#include "common/cores.hpp"
#include "tests/cases.hpp"
#include "v1_cpu_sequential/parallel/kernels/activation.hpp"

namespace nnladder::test {
namespace {

float activated(Activation activation, float x) {
  v1::Lanes<float> values{{x}};
  v1::activate_lanes(activation, values, 1);
  EXPECT_EQ(values[1], 0) << "the padding";
  return values[0];
}

TEST(VectorActivations, AreCloseToTheExactOnes) {
  Random random(3);
  for (int i = 0; i < 100'000; ++i) {
    const auto x = static_cast<float>(random.normal() * std::pow(10, random.between(-4, 2)));
    const double exact = x;
    ASSERT_NEAR(activated(Activation::kTanh, x), std::tanh(exact), 3e-7 * std::abs(std::tanh(exact))) << x;
    ASSERT_NEAR(activated(Activation::kSigmoid, x), activate(Activation::kSigmoid, exact), 3e-7) << x;
    for (const Gate gate : {Gate::kGelu, Gate::kSilu}) {
      ASSERT_NEAR(v1::gated_lane(gate, x).value, gated(gate, exact).value, 4e-7 * std::abs(exact)) << x;
      ASSERT_NEAR(v1::gated_lane(gate, x).derivative, gated(gate, exact).derivative,
                  gate == Gate::kGelu ? 4e-7 : 2e-6)
          << x;
    }
  }
}

TEST(VectorActivations, KeepNanAndSaturate) {
  for (const Activation activation : {Activation::kTanh, Activation::kSigmoid}) {
    EXPECT_TRUE(std::isnan(activated(activation, NAN)));
    EXPECT_EQ(activated(activation, INFINITY), 1);
  }
  EXPECT_EQ(activated(Activation::kTanh, -INFINITY), -1);
  for (const Gate gate : {Gate::kGelu, Gate::kSilu}) EXPECT_TRUE(std::isnan(v1::gated_lane(gate, NAN).value));
  EXPECT_EQ(v1::gated_lane(Gate::kGelu, -1e30F).value, 0);
  EXPECT_NEAR(v1::gated_lane(Gate::kSilu, -1e30F).value, 0, 1e-7);
}

TEST(Shuffle, FillsInWhatItGivesOneByOne) {
  for (const int count : {1, 17, 1025, 60'000}) {
    for (const Shuffle& order : {Shuffle(), Shuffle(count, 5, 2)}) {
      std::vector<int> samples(count - count / 3);
      order.fill(count / 3, static_cast<int>(samples.size()), samples.data());
      for (int i = count / 3; i < count; ++i) ASSERT_EQ(samples[i - count / 3], order(i)) << count;
    }
  }
}

TEST(Workers, AreNoMoreThanAStepCanUse) {
  const auto device_for = [](const Case& description) {
    return v1::make_openmp(Problem(description).job, v1::best_simd())->device();
  };
  const auto has_one = [](const std::string& device) { return device.starts_with("CPU, 1 thread,"); };
  EXPECT_TRUE(has_one(device_for({"dense16,relu,dense2", {8, 1, 1}, 32, {.batch = 32}})));
  EXPECT_EQ(has_one(device_for({"dense512,relu,dense2", {800, 1, 1}, 256, {.batch = 256}})),
            allowed_threads() == 1);
}

}  // namespace
}  // namespace nnladder::test
