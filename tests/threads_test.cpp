#include "common/threads.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <latch>
#include <thread>

#include "common/cores.hpp"
#include "common/random.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

void keep_to_one_core() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
}

// Returns only if that many threads are at work at once.
void meet(int threads) {
  std::latch all(threads);
  in_parallel(threads, [&](int) { all.arrive_and_wait(); });
}

TEST(Team, DoesEachShareOnceWhetherItsHelpersSpinOrSleep) {
  Random random(1);
  for (int round = 0; round < 3000; ++round) {
    std::vector<int> done(random.between(1, 6));
    const int slow = random.between(0, 60);
    in_parallel(static_cast<int>(done.size()), [&](int share) {
      if (share == slow) std::this_thread::sleep_for(std::chrono::microseconds(300));
      ++done[share];
    });
    ASSERT_EQ(done, std::vector(done.size(), 1)) << round;
    if (round % 50 == 0) std::this_thread::sleep_for(std::chrono::microseconds(300));
  }
}

TEST(Team, WorksInAForkedChild) {
  meet(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    meet(3);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Team, TakesLittleMoreCpuTimeOnOneCoreThanOneThread) {
  in_background([] {
    keep_to_one_core();
    const auto cpu_time = [](int threads) {
      const std::clock_t start = std::clock();
      std::atomic<std::uint64_t> sum = 0;
      for (int step = 0; step < 3000; ++step) {
        in_parallel(threads, [&](int share) {
          Random random(share);
          std::uint64_t own = 0;
          for (int i = 0; i < 20'000 / threads; ++i) own += random.next();
          sum += own;
        });
      }
      return static_cast<double>(std::clock() - start);
    };
    EXPECT_LT(cpu_time(4), 1.5 * cpu_time(1));
  }).get();
}

TEST(AllowedThreads, FollowAffinityAndTheCallersLimit) {
  in_background([] {
    keep_to_one_core();
    EXPECT_EQ(allowed_threads(), 1);
  }).get();
  in_background([] {
    limit_threads(1);
    EXPECT_EQ(in_background(allowed_threads).get(), 1);
  }).get();
}

std::optional<double> quota_with(const std::vector<std::pair<std::string, std::string>>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, text);
  }
  return cpu_quota(root.path());
}

TEST(CpuQuota, IsTheSmallestOnTheWayToTheProcesssGroup) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}}), 1.5);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pods/ours\n"},
                        {"sys/fs/cgroup/pods/cpu.max", "200000 100000\n"},
                        {"sys/fs/cgroup/pods/ours/cpu.max", "400000 100000\n"},
                        {"sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n"}}),
            2);
  // In a container, version 1 names a group that is mounted as the root.
  for (const auto& [text, cores] : {std::pair{"300000", std::optional(3.0)}, {"-1", std::nullopt}}) {
    EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n"},
                          {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", text},
                          {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
              cores);
  }
}

}  // namespace
}  // namespace nnladder::test
