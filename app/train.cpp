#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/ensemble_report.hpp"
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

// A progress bar and a line for each epoch.
TrainingCallbacks showing_epochs(const Job& job, const Options& options, std::optional<ProgressBar>& bar) {
  const auto label = [&job](int epoch) { return fmt::format("epoch {}/{}", epoch + 1, job.recipe.epochs); };
  TrainingCallbacks callbacks;
  callbacks.progress = [&, label](const Progress& progress) {
    if (!bar) bar.emplace(label(progress.epoch), job.steps_per_epoch());
    bar->show(progress.steps_done);
  };
  callbacks.end_epoch = [&, label](int epoch, const EpochResult& result) {
    bar.reset();
    say(options,
        fmt::format("{}  {}  {}{}", label(epoch), describe(result.metrics(), job.data->has_classes()),
                    describe_seconds(result.seconds),
                    result.validation
                        ? "  validation " + describe(*result.validation, job.data->has_classes())
                        : ""));
  };
  return callbacks;
}

// One bar for a whole ensemble, and a line for each of its members or settings.
TrainingCallbacks showing_parts(const Plan& plan, const Options& options, std::optional<ProgressBar>& bar) {
  const ProgressBar& whole = bar.emplace(plan.ensemble->tunes ? "search" : "ensemble", 100);
  TrainingCallbacks callbacks;
  callbacks.progress = [&](const Progress& progress) {
    const double epochs = progress.epoch + 1.0 * progress.steps_done / plan.job.steps_per_epoch();
    whole.show(static_cast<int>(100 * epochs / plan.job.recipe.epochs));
  };
  callbacks.end_part = [&](const EnsemblePart& part) {
    whole.erase();
    say(options, describe(part, plan));
  };
  return callbacks;
}

// Ctrl-C ends it with a checkpoint.
void run_and_show(Training& training, const Plan& plan, const Options& options,
                  const InterruptFlag& interrupt) {
  std::optional<ProgressBar> bar;
  TrainingCallbacks callbacks =
      plan.ensemble ? showing_parts(plan, options, bar) : showing_epochs(plan.job, options, bar);
  callbacks.stop = [&] { return interrupt.raised(); };
  if (training.run(callbacks) == Ending::kFinished) return;

  std::string path = options.config.checkpoint_path();
  if (path.empty()) path = write_checkpoint_somewhere(training, options.save);
  const History& history = training.history();
  throw Interrupted(fmt::format(
      "stopped{}; add --resume {} to go on",
      plan.ensemble ? "" : fmt::format(" after step {} of epoch {}", history.back().steps, history.size()),
      path));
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
  const std::unique_ptr<Training> owned = Training::of(plan, options.config, stages, print_note);
  Training& training = *owned;
  const double setup_seconds = plan.device_seconds + setup.seconds();
  const InterruptFlag interrupt;
  for (const std::string& line : summary_as_lines(plan)) say(options, line);
  say(options, fmt::format("{} ({}){}", plan.stage->name, name_of(job.precision),
                           plan.ensemble ? "" : " on " + training.device()));
  say(options, fmt::format("{}: {} parameters, {} samples, {} steps an epoch", job.model.text(),
                           job.model.trained_count(), job.data->count, job.steps_per_epoch()));

  run_and_show(training, plan, options, interrupt);
  if (!options.save.empty()) training.network().save(options.save);
  const double train_seconds = training.seconds();

  const std::optional<int> best = training.best_epoch();
  const std::optional<EnsembleReport> ensemble = training.ensemble();
  if (ensemble) {
    say(options, fmt::format("keeping {} members, trained on {}", ensemble->members, training.device()));
    for (const std::string& line : ensemble_as_lines(*ensemble, plan)) say(options, line);
  } else if (best) {
    say(options, fmt::format("keeping epoch {}, which had the lowest validation loss", *best + 1));
  }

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
              {"device", training.device()},
              {"data", summary_as_json(plan)},
              {"model", job.model.text()},
              {"steps_per_epoch", job.steps_per_epoch()},
              {"epochs", to_json(training.history(), classes)},
              {"best_epoch", best ? Json(*best + 1) : Json()},
              {"ensemble", ensemble ? ensemble_as_json(*ensemble, plan) : Json()},
              {"test", to_json(test)},
              {"seconds",
               {{"load", plan.load_seconds},
                {"setup", setup_seconds},
                {"train", train_seconds},
                {"evaluate", evaluate_seconds}}}});
}

}  // namespace nnladder
