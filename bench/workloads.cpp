#include "bench/workloads.hpp"

#include <fmt/format.h>

#include <map>
#include <numeric>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "common/train/presets.hpp"
#include "common/train/whitening.hpp"
#include "common/validation/harness.hpp"
#include "library/all_stages.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::bench {

const TrainingData& mnist() {
  static const TrainingData kData = load_training_data({});
  return kData;
}

const Stages& stages() {
  static const Stages kStages = [] {
    Stages all = all_stages();
    std::erase_if(all, [](const Stage& stage) { return stage.make_cohort != nullptr; });  // see many.py
    return all;
  }();
  return kStages;
}

std::optional<Precision> rung_precision(const Stage& stage) {
  return stage.name == "v1.openmp" ? std::optional(Precision::kFp32) : std::nullopt;
}

Job preset_job(const char* preset) {
  const Dataset& data = mnist().train;
  const Preset found = find_preset(preset).value_or(Preset());
  return {parse_model(found.layers(data.outputs()), data.shape), found.recipe, &data};
}

std::string Workload::name() const { return fmt::format("{}:{}", preset, batch); }

Job Workload::job() const {
  const Dataset& data = mnist().train;
  Job job = layers != nullptr ? Job{parse_model(layers, data.shape), {}, &data} : preset_job(preset);
  job.recipe = {.epochs = 1, .batch = batch};
  if (job.model.layers.front().kind == LayerKind::kConv) {
    job.recipe.optimizer = Optimizer::kAdam;
    job.recipe.rate = 1e-3;
  }
  return job;
}

State start_of(const Job& job) {
  // Stages come in runs with the same start, and drawing a wide model's takes longer than timing it.
  static std::tuple<std::string, Initialization, std::uint64_t> drawn;
  static State start;
  const std::tuple wanted{job.model.text(), job.recipe.initialization, job.recipe.seed};
  if (std::exchange(drawn, wanted) != wanted) start = initial_state(job, job.recipe.seed);
  return start;
}

void validate(const Stage& stage, const Job& job) {
  std::vector<int> first(job.batch_rows());
  std::iota(first.begin(), first.end(), 0);
  const Dataset batch = select(*job.data, first);
  Job check = job;
  check.data = &batch;
  check.recipe.schedule = Schedule::kConstant;
  check.recipe.rate = 0.1;
  check.recipe.epsilon = 0.05;  // Adam's usual one turns the rounding of a tiny gradient into a whole step

  // A reference can take seconds, so a model's are kept as well.
  static std::string model;
  static std::map<int, Trace> references;  // by batch
  if (std::exchange(model, job.model.text()) != job.model.text()) references.clear();
  const State start = start_of(job);
  const auto [reference, is_new] = references.try_emplace(batch.count);
  if (is_new) {
    Job exact = check;
    exact.precision = Precision::kFp64;
    reference->second = record_trace(*v1::make_openmp(exact, v1::best_simd()), start, 1);
  }

  Tolerance tolerance = tolerance_for(job.precision, job.model);
  // Among millions of ReLUs, even FP32 rounds a few to the other side of zero: see docs/validation.md.
  if (job.precision == Precision::kFp32) tolerance.update = 1e-2;
  const auto found =
      disagreements(record_trace(*stage.make(check), start, 1), reference->second, job.model, tolerance);
  if (!found.empty()) throw std::runtime_error("disagrees with the reference: " + found.front());
}

}  // namespace nnladder::bench
