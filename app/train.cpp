#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/interrupt.hpp"
#include "app/output.hpp"
#include "app/plan.hpp"

namespace nnladder {
namespace {

// The report as text, line by line as it becomes known, unless JSON was asked for.
void say(const Options& options, const std::string& line) {
  if (options.json) return;
  fmt::print("{}\n", line);
  static_cast<void>(std::fflush(stdout));
}

// Unless told otherwise, a run goes on as it began, which is what gives the same bits.
Options resumed_options(Options options, Plan& plan, const Stages& stages) {
  if (!plan.resumed) return options;
  if (options.checkpoint.empty()) options.checkpoint = options.resume;
  if (options.threads == 0) plan.job.threads = plan.resumed->threads;
  const auto before = std::ranges::find(stages, plan.resumed->stage, &Stage::name);
  if (options.stage == "auto" && !options.precision && before != stages.end() &&
      try_stage(*before, plan.resumed->precision, plan.job).stage != nullptr) {
    options.stage = before->name;
    options.precision = plan.resumed->precision;
  }
  return options;
}

Path unused_checkpoint_name() {
  for (int number = 1;; ++number) {
    Path name = fmt::format("interrupted-{}.safetensors", number);
    if (!std::filesystem::exists(name)) return name;
  }
}

class Training {
 public:
  Training(Engine& engine, const Stage& stage, const Plan& plan, const Options& options)
      : engine_(engine),
        plan_(plan),
        options_(options),
        record_{plan.job.recipe,
                stage.name,
                plan.job.precision,
                plan.job.threads,
                options.data.path,
                "",
                plan.resumed ? plan.resumed->epochs : std::vector<EpochResult>()} {}

  // One entry an epoch, with those before a resumption.
  Json run() {
    Json entries = Json::array();
    for (int epoch = 0; epoch < plan_.job.recipe.epochs; ++epoch) {
      if (record_.epochs.size() == entries.size()) record_.epochs.emplace_back();
      EpochResult& result = record_.epochs[epoch];
      const bool is_due = result.steps < plan_.job.steps_per_epoch();
      if (is_due) advance(epoch, result);
      Json& entry = entries.emplace_back(to_json(result.metrics(), *plan_.train));
      entry["seconds"] = result.seconds;
      if (is_due) report(epoch, result, entry);
    }
    return entries;
  }

 private:
  std::string label(int epoch) const {
    return fmt::format("epoch {}/{}", epoch + 1, plan_.job.recipe.epochs);
  }

  void advance(int epoch, EpochResult& result) {
    const ProgressBar bar(label(epoch), plan_.job.steps_per_epoch());
    const auto go_on = [&](int done) {
      bar.show(done);
      return !interrupt_.raised();
    };
    result = train_epoch(engine_, epoch, go_on, result);
    if (interrupt_.raised()) {
      const Path path = options_.checkpoint.empty() ? unused_checkpoint_name() : Path(options_.checkpoint);
      write_checkpoint(path);
      throw Interrupted(fmt::format("stopped after step {} of epoch {}; add --resume {} to go on",
                                    result.steps, epoch + 1, path.string()));
    }
    if (!options_.checkpoint.empty()) write_checkpoint(options_.checkpoint);
  }

  void write_checkpoint(const Path& path) {
    if (record_.data_fingerprint.empty()) record_.data_fingerprint = fingerprint(*plan_.train);
    // No loss has yet seen the last update. If that one diverged, the old checkpoint is worth more.
    evaluate_trained(engine_, select(*plan_.train, std::vector{0}));
    save_checkpoint(path, plan_.job.model, plan_.schema, engine_.state(), record_);
  }

  void report(int epoch, const EpochResult& result, Json& entry) const {
    std::string line = fmt::format("{}  {}  {}", label(epoch), describe(result.metrics(), *plan_.train),
                                   describe_seconds(result.seconds));
    if (plan_.validation) {
      const Metrics held_out = evaluate(engine_, *plan_.validation);
      entry["validation"] = to_json(held_out, *plan_.validation);
      line += "  validation " + describe(held_out, *plan_.validation);
    }
    say(options_, line);
  }

  Engine& engine_;
  const Plan& plan_;
  const Options& options_;
  RunRecord record_;
  InterruptFlag interrupt_;
};

}  // namespace

void train_command(const Options& given, const Stages& stages) {
  for (const std::string& path : {given.save, given.checkpoint}) {
    if (!path.empty()) require_writable(path);
  }
  Plan plan = make_plan(given, stages);
  const Job& job = plan.job;

  const Stopwatch setup;
  const Options options = resumed_options(given, plan, stages);
  if (options.checkpoint != given.checkpoint) require_writable(options.checkpoint);
  const Stage& stage = choose_for(plan.job, options, stages);
  const std::unique_ptr<Engine> engine = stage.make(job);
  engine->load(plan.start);
  const double setup_seconds = plan.device_seconds + setup.seconds();
  Training training(*engine, stage, plan, options);
  say(options, fmt::format("{} ({}) on {}", stage.name, name_of(job.precision), engine->device()));
  say(options, fmt::format("{}: {} parameters, {} samples, {} steps an epoch", job.model.text(),
                           job.model.parameter_count, job.data->count, job.steps_per_epoch()));

  const Json epochs = training.run();
  double train_seconds = 0;
  for (const Json& epoch : epochs) train_seconds += epoch["seconds"].get<double>();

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
