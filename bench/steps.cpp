// One step of each FP32 stage from v3 on, for counters.py to watch. It prints MODEL:BATCH/STAGE before each.
#include <fmt/format.h>

#include "bench/workloads.hpp"

int main() {
  using namespace nnladder;
  try {
    const auto [small, wide, cnn] = bench::kProfiled;
    for (const bench::Workload& workload : {wide, cnn}) {
      const Job job = workload.job();
      for (const Stage& stage : bench::stages()) {
        if (!stage.name.starts_with("v3") && stage.name != "v4.fused") continue;
        fmt::print("{}/{}\n", workload.name(), stage.name);
        const std::unique_ptr<Engine> engine = stage.make(job);
        engine->load(bench::start_of(job));
        Score score;
        engine->train({0, 0, 1}, {&score, 1});
      }
    }
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
}
