// Whole training runs, for what they learn: one JSON object a line. An argument selects one group.
//   curve     every stage on the same epoch, with the loss of each step
//   accuracy  ten seeds, in BF16, FP16 and FP32
//   race      test accuracy against training time
//   classic   configurations that small CUDA studies publish, and CNNs that aim at 99% in one epoch
#include <fmt/format.h>

#include <utility>

#include "bench/workloads.hpp"
#include "common/error.hpp"
#include "common/json.hpp"
#include "common/stopwatch.hpp"
#include "common/workflow/loop.hpp"
#include "common/workflow/timing.hpp"

namespace nnladder::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSeeds = 10;

struct Experiment {
  std::string group;
  std::string name;
  Job job;
  int seeds;
  std::string stage = "auto";
  std::optional<Precision> precision{};
};

// Without a GPU, a run that would take longer is left out, and further seeds once this much has passed.
constexpr double kMostSeconds = 20;

bool is_affordable(Engine& engine, const State& start) {
  const Job& job = engine.job();
  if (!engine.device().starts_with("CPU")) return true;
  engine.load(start);
  return time_one_step(engine) * job.steps_per_epoch() * job.recipe.epochs < 2 * kMostSeconds;
}

// Null if it would take too long.
Json train_once(const Stage& stage, const Job& job, bool with_losses) {
  const std::unique_ptr<Engine> engine = stage.make(job);
  const State start = start_of(job);
  if (!is_affordable(*engine, start)) return {};
  engine->load(start);
  History history;
  std::vector<double> losses;
  const auto keep_losses = [&](const Progress& progress) {
    for (const Score& score : progress.scores)
      losses.push_back(score.loss /
                       job.batch({}, static_cast<int>(losses.size() % job.steps_per_epoch())).rows);
  };
  train_epochs(*engine, history, with_losses ? Callbacks{.progress = keep_losses} : Callbacks());
  Json run = {{"train_seconds", seconds_of(history)}};
  const Stopwatch evaluation;
  run["accuracy"] = evaluate_trained(*engine, mnist().test).accuracy;
  run["evaluate_seconds"] = evaluation.seconds();
  if (with_losses) run["losses"] = losses;
  return run;
}

void run(Experiment experiment) {
  Job& job = experiment.job;
  Choice choice;
  try {
    choice = choose_stage(stages(), experiment.stage, experiment.precision, job);
  } catch (const InputError&) {
    return;  // not on this machine
  }
  job.precision = choice.precision;
  Json row = {{"group", experiment.group},
              {"name", experiment.name},
              {"stage", choice.stage->name},
              {"precision", name_of(job.precision)},
              {"epochs", job.recipe.epochs}};
  Json runs = Json::array();
  try {
    for (const Stopwatch all; std::cmp_less(runs.size(), experiment.seeds) && all.seconds() < kMostSeconds;) {
      job.recipe.seed = runs.size();
      runs.push_back(train_once(*choice.stage, job, experiment.group == "curve"));
      if (runs.back().is_null()) return;
    }
    row["runs"] = runs;
  } catch (const Divergence& divergence) {
    row["error"] = divergence.what();
  }
  fmt::print("{}\n", row.dump());
  static_cast<void>(std::fflush(stdout));
}

Job with_recipe(const char* preset, const Recipe& recipe) {
  Job job = preset_job(preset);
  job.recipe = recipe;
  return job;
}

Job with_epochs(Job job, int epochs) {
  job.recipe.epochs = epochs;
  return job;
}

void add_classics(std::vector<Experiment>& all) {
  const auto add = [&](const char* name, const Job& job, std::optional<Precision> precision = {}) {
    all.push_back({"classic", name, job, 3, "auto", precision});
  };
  add("sgd-batch-1", with_recipe("mlp", {.epochs = 3, .batch = 1, .rate = 0.01}));
  Job tuned = preset_job("mlp");
  tuned.recipe.batch = 256;
  for (const Precision precision : {Precision::kTf32, Precision::kFp64}) {
    add("sgd-batch-256", with_recipe("mlp", {.epochs = 3, .batch = 256, .rate = 0.1}), precision);
    add("one-cycle-batch-256", tuned, precision);
  }
  add("sgd-batch-128", with_recipe("mlp", {.epochs = 10, .rate = 0.01}));
  add("adam-batch-128", with_recipe("mlp", {.epochs = 10, .rate = 0.001, .optimizer = Optimizer::kAdam}));
  static Dataset part = mnist().train;
  keep_first(part, 32'000);
  Job deep = with_recipe("mlp-deep", {.epochs = 5, .batch = 100, .rate = 0.3});
  deep.data = &part;
  add("deep-32000", deep);
}

// report/comparisons.md gives these recipes as commands, and says how they were chosen.
void add_one_epoch(std::vector<Experiment>& all) {
  Job job = with_epochs(preset_job("cnn"), 1);
  all.push_back({"classic", "cnn-one-epoch", job, kSeeds});
  job.recipe.label_smoothing = 0.03;
  all.push_back({"classic", "cnn-smoothed", job, kSeeds});
  job.model = parse_model("conv16k5,pool2,relu,conv16k3,pool2,relu,dense256,relu,dense10", job.data->shape);
  job.recipe = {.epochs = 1,
                .batch = 384,
                .rate = 0.025,
                .optimizer = Optimizer::kAdamW,
                .beta1 = 0.78,
                .beta2 = 0.75,
                .weight_decay = 0.4,
                .schedule = Schedule::kOneCycle,
                .label_smoothing = 0.06};
  all.push_back({"classic", "cnn-narrow", job, kSeeds});
}

std::vector<Experiment> experiments() {
  std::vector<Experiment> all;
  for (const Stage& stage : stages()) all.push_back({"curve", "mlp:128", kWorkloads[0].job(), 1, stage.name});
  all.push_back({"curve", "cnn", preset_job("cnn"), 1});

  const auto at_each_precision = [&](const std::string& name, const Job& job, int seeds) {
    for (const Precision precision : {Precision::kBf16, Precision::kFp16, Precision::kFp32})
      all.push_back({"accuracy", name, job, seeds, "auto", precision});
  };
  const Job plain = with_epochs(kWorkloads[0].job(), 3);
  all.push_back({"accuracy", "mlp, plain SGD", plain, kSeeds, "v4.graph", Precision::kBf16});
  at_each_precision("mlp, plain SGD", plain, kSeeds);
  for (const char* preset : {"mlp", "mlp-deep", "mlp-wide", "cnn"})
    at_each_precision(preset, preset_job(preset), kSeeds);
  at_each_precision("cnn-wide", preset_job("cnn-wide"), 3);

  for (const char* preset : {"mlp", "cnn"}) {
    for (const std::string stage : {"v1.openmp", "v3.vectorized", "v4.graph", "v4.onchip"}) {
      for (const int epochs : {1, 2, 3}) {
        all.push_back({"race", preset, with_epochs(preset_job(preset), epochs),
                       stage.starts_with("v4") ? 3 : 1, stage});
      }
    }
  }
  add_classics(all);
  add_one_epoch(all);
  return all;
}

}  // namespace
}  // namespace nnladder::bench

int main(int argc, char** argv) {
  try {
    for (const auto& experiment : nnladder::bench::experiments()) {
      if (argc < 2 || experiment.group == argv[1]) nnladder::bench::run(experiment);
    }
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
}
