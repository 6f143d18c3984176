// epoch/MODEL:BATCH/STAGE/PRECISION: an epoch of MNIST on every stage that runs here.
// dropout/MODEL:BATCH/STAGE/PRECISION: the same with dropout.
#include "bench/harness.hpp"

namespace nnladder::bench {

void register_benchmarks() {
  for (const Workload& workload : kWorkloads) {
    const Job job = workload.job();
    const std::string_view preset = workload.preset;
    for (const Stage& stage : stages()) {
      std::vector<Precision> precisions = stage.precisions_here(0);
      std::ranges::stable_partition(precisions, [&](Precision one) { return one == rung_precision(stage); });
      for (const Precision precision : precisions) {
        const bool is_default = precision == precisions.front();
        if (is_default || preset == "mlp" || stage.name == "v4.graph" || stage.name == "v4.onchip") {
          add_training("epoch/" + workload.name(), stage, job, precision, {},
                       is_default && preset != "cnn-wide");
        }
      }
    }
  }
  const auto on_the_top = [](const std::string& family, const Workload& workload) {
    for (const Stage& stage : stages()) {
      if (stage.name == "v1.openmp" || stage.name == "v4.graph" || stage.name == "v4.onchip")
        add_training(family + workload.name(), stage, workload.job(), std::nullopt, {}, false);
    }
  };
  for (const Workload& workload : kTextbookWorkloads) on_the_top("epoch/", workload);
  for (const Workload& workload : kDropoutWorkloads) on_the_top("dropout/", workload);
}

}  // namespace nnladder::bench
