// An epoch of MNIST on every stage and precision that runs here: epoch/MODEL:BATCH/STAGE/PRECISION.
// The workloads and optimizers are those of peers/peers.py. Times include shuffling, copies and metrics.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include "app/all_stages.hpp"
#include "common/data/load.hpp"
#include "common/train/timing.hpp"

namespace nnladder {
namespace {

constexpr double kMostSeconds = 0.5;  // of one timed epoch; a slower stage is extrapolated

struct Workload {
  const char* preset;
  int batch;
};
constexpr Workload kWorkloads[] = {
    {"mlp", 128}, {"mlp-deep", 100}, {"mlp-wide", 2048}, {"cnn", 256}, {"cnn-wide", 512}};

Job job_for(const Workload& workload, const Dataset& data) {
  Recipe recipe{.epochs = 1, .batch = workload.batch};
  if (std::string_view(workload.preset).starts_with("cnn")) {
    recipe.optimizer = Optimizer::kAdam;
    recipe.rate = 1e-3;
  }
  const std::string layers = find_preset(workload.preset).value_or(Preset()).layers(data.outputs());
  return {parse_model(layers, data.shape), recipe, &data};
}

// Google Benchmark calls a benchmark several times; the engine is made and warmed up once.
class EpochBenchmark {
 public:
  EpochBenchmark(Stage stage, Job job) : stage_(std::move(stage)), job_(std::move(job)) {}

  void operator()(benchmark::State& state) const {
    static const EpochBenchmark* owner = nullptr;
    static std::unique_ptr<Engine> engine;
    if (owner != this) {
      owner = this;
      engine.reset();
      const State start = initial_state(job_.model, Initialization::kByActivation, 0);
      engine = stage_.make(with_affordable_steps(stage_, job_, start, kMostSeconds));
      engine->load(start);
      train_within(*engine, kMostSeconds / 10);
    }
    double seconds = 0;
    bool extrapolated = false;
    while (state.KeepRunning()) {
      const TimedRun run = train_within(*engine, kMostSeconds);
      const double epoch = run.seconds / static_cast<double>(run.samples) * job_.data->count;
      state.SetIterationTime(epoch);
      seconds += epoch;
      extrapolated = extrapolated || !run.complete;
    }
    // A step of a full batch: the short last one counts as its fraction, since the peers drop it.
    const double steps = 1.0 * job_.data->count / job_.batch_rows();
    state.counters["step_us"] = seconds / static_cast<double>(state.iterations()) / steps * 1e6;
    if (extrapolated) state.SetLabel("extrapolated");
  }

 private:
  Stage stage_;
  Job job_;
};

}  // namespace
}  // namespace nnladder

int main(int argc, char** argv) {
  using namespace nnladder;
  benchmark::Initialize(&argc, argv);
  const Dataset data = load_training_data({}).train;
  for (const Workload& workload : kWorkloads) {
    for (const Stage& stage : all_stages()) {
      for (const Precision precision : stage.precisions_here(0)) {
        Job job = job_for(workload, data);
        job.precision = precision;
        if (try_stage(stage, precision, job).stage == nullptr) continue;
        const std::string name =
            fmt::format("epoch/{}:{}/{}/{}", workload.preset, workload.batch, stage.name, name_of(precision));
        benchmark::RegisterBenchmark(name.c_str(), EpochBenchmark(stage, job))
            ->UseManualTime()
            ->Unit(benchmark::kMillisecond)
            ->Iterations(1)
            ->Repetitions(5)
            ->DisplayAggregatesOnly();
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
