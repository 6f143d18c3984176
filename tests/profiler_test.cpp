#include "common/train/profiler.hpp"

#include <gtest/gtest.h>

namespace nnladder::test {
namespace {

constexpr Peaks kCard{.flops = 1e13, .bytes = 1e12, .launch_seconds = 1e-6, .sm_count = 100};

Activity kernel(const Work& work, unsigned blocks, double seconds) {
  return {.work = work, .shape = {.grid = {blocks, 1, 1}}, .seconds = seconds};
}

TEST(Profiler, GroupsLaunchesByLayerAndTakesTheMedian) {
  const Work first{"forward", 10, 20, {128, 784}};
  const Work second{"forward", 10, 20, {10, 128}};
  const std::vector<KernelRow> rows = rows_of(
      std::vector{kernel(first, 4, 90), kernel(second, 4, 7), kernel(first, 4, 1), kernel(first, 4, 2)});
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].label(), "forward 128x784");
  EXPECT_EQ(rows[0].calls, 3);
  EXPECT_EQ(rows[0].seconds(), 6);
  EXPECT_EQ(rows[1].label(), "forward 10x128");
}

TEST(Profiler, NamesWhatBoundsAKernel) {
  const auto bound = [](double bytes, double flops, unsigned blocks, double seconds) {
    return KernelRow{kernel({"k", bytes, flops}, blocks, seconds)}.bound(kCard);
  };
  EXPECT_EQ(bound(1e6, 8e9, 500, 1e-3), "arithmetic");
  EXPECT_EQ(bound(8e8, 1e9, 500, 1e-3), "memory");
  EXPECT_EQ(bound(1e3, 1e3, 500, 2e-6), "latency");
  EXPECT_EQ(bound(1e6, 1e9, 16, 1e-3), "few blocks");
  EXPECT_EQ(bound(1e6, 1e9, 500, 1e-3), "on-chip traffic");
}

}  // namespace
}  // namespace nnladder::test
