#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/interrupt.hpp"
#include "app/output.hpp"
#include "common/workflow/training.hpp"

namespace nnladder {
namespace {

// The report as text, line by line as it becomes known, unless JSON was asked for.
void say(const Options& options, const std::string& line) {
  if (options.json) return;
  fmt::print("{}\n", line);
  static_cast<void>(std::fflush(stdout));
}

Path unused_checkpoint_name() {
  for (int number = 1;; ++number) {
    Path name = fmt::format("interrupted-{}.safetensors", number);
    if (!std::filesystem::exists(name)) return name;
  }
}

// With a progress bar and a line for each epoch. Ctrl-C ends it with a checkpoint.
void run_and_show(Training& training, const Job& job, const Options& options) {
  const auto label = [&](int epoch) { return fmt::format("epoch {}/{}", epoch + 1, job.recipe.epochs); };
  const InterruptFlag interrupt;
  std::optional<ProgressBar> bar;
  Callbacks callbacks;
  callbacks.stop = [&] { return interrupt.raised(); };
  callbacks.progress = [&](const Progress& progress) {
    if (!bar) bar.emplace(label(progress.epoch), job.steps_per_epoch());
    bar->show(progress.steps_done);
  };
  callbacks.end_epoch = [&](int epoch, const EpochResult& result) {
    bar.reset();
    say(options,
        fmt::format("{}  {}  {}{}", label(epoch), describe(result.metrics(), job.data->has_classes()),
                    describe_seconds(result.seconds),
                    result.validation
                        ? "  validation " + describe(*result.validation, job.data->has_classes())
                        : ""));
  };
  if (training.run(callbacks) == Ending::kFinished) return;

  std::string path = training.checkpoint();
  if (path.empty()) training.write_checkpoint(path = unused_checkpoint_name());
  throw Interrupted(fmt::format("stopped after step {} of epoch {}; add --resume {} to go on",
                                training.history().back().steps, training.history().size(), path));
}

Json to_json(const History& history, bool classes) {
  Json entries = Json::array();
  for (const EpochResult& epoch : history) {
    Json& entry = entries.emplace_back(to_json(epoch.metrics(), classes));
    entry["seconds"] = epoch.seconds;
    if (epoch.validation) entry["validation"] = to_json(*epoch.validation, classes);
  }
  return entries;
}

}  // namespace

void train_command(const Options& options, const Stages& stages) {
  for (const std::string& path : {options.save, options.config.checkpoint}) {
    if (!path.empty()) require_writable(path);
  }
  const Plan plan = load_plan(options.config, options.data, stages, print_note);
  const Job& job = plan.job;
  const bool classes = job.data->has_classes();

  const Stopwatch setup;
  Training training(plan, options.config);
  const std::string device = training.device();
  const double setup_seconds = plan.device_seconds + setup.seconds();
  say(options, fmt::format("{} ({}) on {}", plan.stage->name, name_of(job.precision), device));
  say(options, fmt::format("{}: {} parameters, {} samples, {} steps an epoch", job.model.text(),
                           job.model.parameter_count, job.data->count, job.steps_per_epoch()));

  run_and_show(training, job, options);
  const double train_seconds = seconds_of(training.history());

  const Stopwatch evaluation;
  const Metrics test = training.evaluate(*plan.data.test);
  const double evaluate_seconds = evaluation.seconds();
  say(options, fmt::format("test  {}  after {} of training", describe(test, classes),
                           describe_seconds(train_seconds)));
  if (!options.save.empty()) {
    training.network().save(options.save);
    say(options, "saved " + printable(options.save));
  }
  if (!options.json) return;
  print_json({{"stage", plan.stage->name},
              {"precision", name_of(job.precision)},
              {"device", device},
              {"model", job.model.text()},
              {"steps_per_epoch", job.steps_per_epoch()},
              {"epochs", to_json(training.history(), classes)},
              {"test", to_json(test, classes)},
              {"seconds",
               {{"load", plan.load_seconds},
                {"setup", setup_seconds},
                {"train", train_seconds},
                {"evaluate", evaluate_seconds}}}});
}

}  // namespace nnladder
