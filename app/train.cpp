#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/interrupt.hpp"
#include "app/output.hpp"
#include "app/summary.hpp"
#include "common/error.hpp"
#include "common/workflow/outputs.hpp"
#include "common/workflow/training.hpp"
#include "common/workflow/verdict.hpp"

namespace nnladder {
namespace {

// The report as text, line by line as it becomes known, unless JSON was asked for.
void say(const Options& options, const std::string& line) {
  if (!options.json) print_line(printable(line));
}

// Under an unused name: here, or else beside the weights, or else among temporary files.
Path write_checkpoint_somewhere(Training& training, const Path& weights) {
  const auto write_into = [&](const Path& folder) {
    for (int number = 1;; ++number) {
      Path path = folder / fmt::format("interrupted-{}.safetensors", number);
      if (std::error_code ignored; std::filesystem::exists(path, ignored)) continue;
      training.write_checkpoint(path);
      return path;
    }
  };
  for (const Path& folder : {Path(), weights.parent_path()}) {
    try {
      return write_into(folder);
    } catch (const Divergence&) {
      throw;
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the next folder may do
    }
  }
  return write_into(std::filesystem::temp_directory_path());
}

// With a progress bar and a line for each epoch. Ctrl-C ends it with a checkpoint.
void run_and_show(Training& training, const Job& job, const Options& options,
                  const InterruptFlag& interrupt) {
  const auto label = [&](int epoch) { return fmt::format("epoch {}/{}", epoch + 1, job.recipe.epochs); };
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
  if (path.empty()) path = write_checkpoint_somewhere(training, options.save);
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
  require_harmless(options.save, "save", options.config);
  const std::optional<FileLock> checkpoint = claim_checkpoint(options.config);
  const Plan plan = load_plan(options.config, options.data, stages, print_note);
  const Job& job = plan.job;
  const bool classes = job.data->has_classes();

  const Stopwatch setup;
  Training training(plan, options.config, print_note);
  const std::string device = training.device();
  const double setup_seconds = plan.device_seconds + setup.seconds();
  const InterruptFlag interrupt;
  for (const std::string& line : summary_as_lines(plan)) say(options, line);
  say(options, fmt::format("{} ({}) on {}", plan.stage->name, name_of(job.precision), device));
  say(options, fmt::format("{}: {} parameters, {} samples, {} steps an epoch", job.model.text(),
                           job.model.trained_count(), job.data->count, job.steps_per_epoch()));

  run_and_show(training, job, options, interrupt);
  if (!options.save.empty()) training.network().save(options.save);
  const double train_seconds = seconds_of(training.history());

  const std::optional<BestEpoch>& best = training.best();
  if (best)
    say(options, fmt::format("keeping epoch {}, which had the lowest validation loss", best->epoch + 1));

  const Stopwatch evaluation;
  const Assessment test = training.assess(*plan.data.test);
  const double evaluate_seconds = evaluation.seconds();
  say(options,
      fmt::format("test  {}  after {} of training", describe(test), describe_seconds(train_seconds)));
  if (!options.save.empty()) say(options, "saved " + options.save);
  if (const auto warning = no_better_than_guessing(job, training.history(), *plan.data.test, test))
    print_note(*warning);
  if (!options.json) return;
  print_json({{"stage", training.stage()},
              {"precision", name_of(training.precision())},
              {"device", device},
              {"data", summary_as_json(plan)},
              {"model", job.model.text()},
              {"steps_per_epoch", job.steps_per_epoch()},
              {"epochs", to_json(training.history(), classes)},
              {"best_epoch", best ? Json(best->epoch + 1) : Json()},
              {"test", to_json(test)},
              {"seconds",
               {{"load", plan.load_seconds},
                {"setup", setup_seconds},
                {"train", train_seconds},
                {"evaluate", evaluate_seconds}}}});
}

}  // namespace nnladder
