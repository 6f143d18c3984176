#include <fmt/format.h>

#include "bench/harness.hpp"
#include "common/workflow/timing.hpp"

namespace nnladder::bench {
namespace {

constexpr int kRepetitions = 5;

// Enough that the launches which a whole span shares count for little.
int steps_to_watch(Engine& engine) {
  constexpr double kEnoughSeconds = 0.004;
  const int most = std::min(64, engine.job().data->count / engine.job().batch_rows());
  const auto affordable = static_cast<int>(kEnoughSeconds / time_one_step(engine));
  return std::min(most, std::max(engine.preferred_steps(), affordable));
}

}  // namespace

// A step's rows have no names until it has run, so it is measured first and registered afterwards.
void add_kernels(const Workload& workload, const Stage& stage, Precision precision) {
  Job job = workload.job();
  job.precision = precision;
  job.recipe.epochs = 1000;  // as in a long run, whose graphs have their full length
  if (try_stage(stage, precision, job).stage == nullptr) return;
  const std::string family = fmt::format("kernel/{}/{}/{}", workload.name(), stage.name, name_of(precision));
  validate(stage, job);
  const std::unique_ptr<Engine> engine = stage.make(job);
  const std::unique_ptr<Profiler> profiler = engine->profiler();
  engine->load(start_of(job));
  const Span span{0, 0, steps_to_watch(*engine)};
  std::vector<Score> scores(span.steps);
  const auto train = [&] { engine->train(span, scores); };
  train();  // warms up
  std::vector<std::vector<KernelRow>> runs(kRepetitions);
  for (std::vector<KernelRow>& rows : runs) rows = rows_of(profiler->record(Timing::kAlone, train));

  for (std::size_t i = 0; i < runs[0].size(); ++i) {
    const auto turn = std::make_shared<int>(0);
    add(fmt::format("{}/{}:{}", family, i, runs[0][i].label()), kRepetitions, [=](benchmark::State& state) {
      const KernelRow& row = runs[(*turn)++ % kRepetitions].at(i);
      const Activity& one = row.typical;
      const auto product = [](const std::array<unsigned, 3>& sides) {
        return 1.0 * sides[0] * sides[1] * sides[2];
      };
      state.counters["FLOP/s"] = one.work.flops / one.seconds;
      state.counters["bytes/s"] = one.work.bytes / one.seconds;
      state.counters["calls_a_step"] = 1.0 * row.calls / span.steps;
      state.counters["blocks"] = product(one.shape.grid);
      state.counters["block_threads"] = product(one.shape.block);
      return one.seconds;
    });
  }
}

}  // namespace nnladder::bench
