#include "bench/harness.hpp"

#include <fmt/format.h>

#include "common/stopwatch.hpp"
#include "common/workflow/timing.hpp"
#ifdef NNL_WITH_CUDA
#include "common/cuda/device.hpp"
#endif

namespace nnladder::bench {

extern const char* const kCommit;

namespace {

bool any_failed = false;

// One engine lives at a time. It is validated and warmed up when its first benchmark begins.
std::string engine_name;
std::unique_ptr<Engine> engine;

Engine& engine_for(const std::string& name, const Stage& stage, Job job, double seconds) {
  if (engine && engine_name == name) return *engine;
  engine.reset();
  const State start = start_of(job);
  job = with_affordable_steps(stage, job, start, seconds);
  validate(stage, job);
  job.recipe.epochs = 1'000'000;  // the time ends a repetition
  engine_name = name;
  engine = stage.make(job);
  engine->load(start);
  train_within(*engine, seconds / 2);
  return *engine;
}

double time_training(benchmark::State& state, Engine& trainer, const Job& job, double seconds) {
  const TimedRun run = train_within(trainer, seconds);
  const double a_sample = run.seconds / static_cast<double>(run.samples);
  const double samples = 1.0 * job.recipe.epochs * job.data->count;
  if (static_cast<double>(run.samples) < samples) state.SetLabel("extrapolated");
  // Of a full batch. The short last one counts as its fraction, since the peers drop it.
  state.counters["step_us"] = 1e6 * a_sample * job.batch_rows();
  return a_sample * samples;
}

double time_inference(benchmark::State& state, Engine& judge, double seconds) {
  const Dataset& test = mnist().test;
  const int most_rows = judge.job().batch_rows();
  Predictor& predictor = judge.predictor();
  Samples samples = test.samples();
  int done = 0;
  const Stopwatch stopwatch;
  while (done < test.count && stopwatch.seconds() < seconds) {
    const int rows = std::min(most_rows, test.count - done);
    predictor.predict(samples, rows, [](int /*first*/, std::span<const double> /*logits*/) {});
    samples.bytes += static_cast<std::size_t>(rows) * samples.features;
    done += rows;
  }
  if (done < test.count) state.SetLabel("extrapolated");
  return stopwatch.seconds() / done * test.count;
}

void describe_machine() {
  benchmark::AddCustomContext("commit", kCommit);
#ifdef NNL_WITH_CUDA
  if (!cuda::gpu_obstacle(Precision::kFp32, 0).empty()) return;
  const auto dotted = [](int version) {
    return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
  };
  int driver = 0;
  cuda::check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  const cuda::Device device = cuda::open_device(0);
  benchmark::AddCustomContext("card", device.name());
  benchmark::AddCustomContext("sm_count", std::to_string(device.sm_count));
  benchmark::AddCustomContext("fp32_lanes", std::to_string(device.fp32_lanes));
  benchmark::AddCustomContext("driver", dotted(driver));
  benchmark::AddCustomContext("toolkit", dotted(CUDART_VERSION));
#endif
}

}  // namespace

void add(const std::string& name, int repetitions, const std::function<double(benchmark::State&)>& measure) {
  const auto run = [measure](benchmark::State& state) {
    while (state.KeepRunning()) {
      try {
        state.SetIterationTime(measure(state));
      } catch (const std::exception& error) {
        any_failed = true;
        state.SkipWithError(error.what());
      }
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond)
      ->Iterations(1)
      ->Repetitions(repetitions)
      ->DisplayAggregatesOnly();
}

void add_training(const std::string& family, const Stage& stage, const Job& job,
                  std::optional<Precision> precision, const Effort& effort, bool inference) {
  const Choice choice = try_stage(stage, precision ? precision : rung_precision(stage), job);
  if (choice.stage == nullptr) return;
  Job chosen = job;
  chosen.precision = choice.precision;
  const std::string name = fmt::format("{}/{}/{}", family, stage.name, name_of(choice.precision));
  const auto ready = [=, &stage]() -> Engine& { return engine_for(name, stage, chosen, effort.seconds); };
  add(name, effort.repetitions, [=, &stage](benchmark::State& state) {
    if (stage.is_slower && stage.is_slower(chosen)) state.counters["passed_over"] = 1;  // by `auto`
    return time_training(state, ready(), chosen, effort.seconds);
  });
  if (!inference) return;
  add("inference/" + name, effort.repetitions,
      [=](benchmark::State& state) { return time_inference(state, ready(), effort.seconds / 4); });
}

}  // namespace nnladder::bench

int main(int argc, char** argv) {
  using namespace nnladder::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    describe_machine();
    register_benchmarks();
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    any_failed = true;
  }
  engine.reset();  // while CUDA is still there
  benchmark::ClearRegisteredBenchmarks();
  return any_failed ? 1 : 0;
}
