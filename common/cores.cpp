#include "common/cores.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "common/text.hpp"

namespace nnladder {
namespace {

// Version 2 of control groups has "QUOTA PERIOD" in one file, and version 1 a file for each. Without a quota,
// they say "max" and -1.
std::optional<double> quota_in(const Path& folder) {
  double quota = 0;
  double period = 0;
  std::ifstream(folder / "cpu.max") >> quota >> period;
  std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
  std::ifstream(folder / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const Path& root) {
  std::optional<double> least;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;  // none in version 2
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (!controllers.empty() && std::ranges::count(split(controllers, ','), "cpu") == 0) continue;
    Path folder = root / "sys/fs/cgroup" / controllers;
    for (const Path& name : "." / Path(group).relative_path()) {
      folder /= name;
      if (const auto quota = quota_in(folder)) least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

int allowed_threads() {
  static const std::optional<double> kQuota = cpu_quota("/");
  const int allowed = std::min(omp_get_num_procs(), omp_get_max_threads());
  return kQuota ? static_cast<int>(std::clamp<double>(std::round(*kQuota), 1, allowed)) : allowed;
}

void use_all_places() {
  cpu_set_t all;
  CPU_ZERO(&all);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cores(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cores.data());
    for (const int core : cores) CPU_SET(core, &all);
  }
  if (omp_get_proc_bind() != omp_proc_bind_false && CPU_COUNT(&all) > 0)
    sched_setaffinity(0, sizeof(all), &all);
}

void limit_threads(int threads) { omp_set_num_threads(threads); }

}  // namespace nnladder
