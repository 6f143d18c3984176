#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/plan.hpp"
#include "common/train/loop.hpp"

namespace nnladder {
namespace {

// The report as text, line by line as it becomes known, unless JSON was asked for.
void say(const Options& options, const std::string& line) {
  if (options.json) return;
  fmt::print("{}\n", line);
  static_cast<void>(std::fflush(stdout));
}

Json run_epoch(Engine& engine, int epoch, const Plan& plan, const Options& options) {
  const std::string label = fmt::format("epoch {}/{}", epoch + 1, plan.job.recipe.epochs);
  const EpochResult result = [&] {
    const ProgressBar bar(label, plan.job.steps_per_epoch());
    return train_epoch(engine, epoch, [&](int done) {
      bar.show(done);
      return true;
    });
  }();
  Json entry = to_json(result.metrics, *plan.train);
  entry["seconds"] = result.seconds;
  std::string line = fmt::format("{}  {}  {}", label, describe(result.metrics, *plan.train),
                                 describe_seconds(result.seconds));
  if (plan.validation) {
    const Metrics held_out = evaluate(engine, *plan.validation);
    entry["validation"] = to_json(held_out, *plan.validation);
    line += "  validation " + describe(held_out, *plan.validation);
  }
  say(options, line);
  return entry;
}

}  // namespace

void train_command(const Options& options, const Stages& stages) {
  if (!options.save.empty()) require_writable(options.save);
  Plan plan = make_plan(options, stages);
  const Job& job = plan.job;

  const Stopwatch setup;
  const Stage& stage = choose_for(plan.job, options, stages);
  const std::unique_ptr<Engine> engine = stage.make(job);
  engine->load(plan.start);
  const double setup_seconds = plan.device_seconds + setup.seconds();
  say(options, fmt::format("{} ({}) on {}", stage.name, name_of(job.precision), engine->device()));
  say(options, fmt::format("{}: {} parameters, {} samples, {} steps an epoch", job.model.text(),
                           job.model.parameter_count, job.data->count, job.steps_per_epoch()));

  Json epochs = Json::array();
  double train_seconds = 0;
  for (int epoch = 0; epoch < job.recipe.epochs; ++epoch) {
    epochs.push_back(run_epoch(*engine, epoch, plan, options));
    train_seconds += epochs.back()["seconds"].get<double>();
  }

  const Stopwatch evaluation;
  const Metrics test = evaluate_trained(*engine, plan.test);
  const double evaluate_seconds = evaluation.seconds();
  say(options, fmt::format("test  {}  after {} of training", describe(test, plan.test),
                           describe_seconds(train_seconds)));
  if (!options.save.empty()) {
    save_trained(options.save, *engine, plan);
    say(options, "saved " + printable(options.save));
  }
  if (!options.json) return;
  print_json({{"stage", stage.name},
              {"precision", name_of(job.precision)},
              {"device", engine->device()},
              {"model", job.model.text()},
              {"steps_per_epoch", job.steps_per_epoch()},
              {"epochs", epochs},
              {"test", to_json(test, plan.test)},
              {"seconds",
               {{"load", plan.load_seconds},
                {"setup", setup_seconds},
                {"train", train_seconds},
                {"evaluate", evaluate_seconds}}}});
}

}  // namespace nnladder
