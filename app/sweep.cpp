// One small run leaves most of a GPU idle, so a sweep trains as many at once as the stage says will fit, each
// from its own host thread into its own stream.
#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <future>
#include <mutex>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/plan.hpp"
#include "common/error.hpp"
#include "common/workflow/loop.hpp"

namespace nnladder {
namespace {

struct Run {
  Recipe recipe;
  Metrics validation{};
  std::string failure{};  // empty unless it diverged
};

// One setting's runs over the seeds. `score` is accuracy, or for real-valued targets the loss.
struct Setting {
  std::span<const Run> runs;
  int diverged = 0;
  double mean = 0;
  double spread = 0;
};

std::vector<Run> runs_of(const Options& options, const Recipe& base) {
  const auto or_base = [](const std::vector<double>& list, double value) {
    return list.empty() ? std::vector{value} : list;
  };
  constexpr std::size_t kMostRuns = 100'000;
  std::vector<Run> runs;
  Recipe recipe = base;
  for (const double rate : or_base(options.rates, base.rate)) {
    for (const double momentum : or_base(options.momenta, base.momentum)) {
      for (const double decay : or_base(options.weight_decays, base.weight_decay)) {
        for (int seed = 0; seed < options.seeds; ++seed) {
          if (runs.size() == kMostRuns)
            throw InputError(fmt::format("a sweep has at most {} runs", kMostRuns));
          recipe.rate = rate;
          recipe.momentum = momentum;
          recipe.weight_decay = decay;
          recipe.seed = base.seed + seed;
          runs.push_back({recipe});
        }
      }
    }
  }
  return runs;
}

class Sweep {
 public:
  Sweep(const Stage& stage, const Plan& plan, const Dataset& validation, const Options& options)
      : stage_(stage),
        plan_(plan),
        validation_(validation),
        options_(options),
        runs_(runs_of(options, plan.job.recipe)) {}

  // Returns the first engine, for the final test.
  std::unique_ptr<Engine> run() {
    std::unique_ptr<Engine> engine = stage_.make(plan_.job);
    at_once_ = std::min({engine->runs_at_once(), options_.at_once, static_cast<int>(runs_.size())});
    const ProgressBar bar("sweep", static_cast<int>(runs_.size()));
    std::vector<std::future<void>> helpers;
    others_.resize(at_once_ - 1);
    helpers.reserve(others_.size());
    for (std::unique_ptr<Engine>& own : others_) {
      helpers.push_back(std::async(std::launch::async, [&] { work(own, bar); }));
    }
    work(engine, bar);
    for (std::future<void>& helper : helpers) helper.get();
    return engine;
  }

  // Best first. A setting on which some seed diverged ranks below all on which none did.
  std::vector<Setting> ranked() const {
    std::vector<Setting> settings;
    for (std::size_t first = 0; first < runs_.size(); first += options_.seeds)
      settings.push_back(summarize(first));
    std::ranges::stable_sort(settings, [&](const Setting& a, const Setting& b) { return is_better(a, b); });
    return settings;
  }

  std::size_t size() const { return runs_.size(); }
  int at_once() const { return at_once_; }
  double score(const Run& run) const {
    return validation_.has_classes() ? run.validation.accuracy : run.validation.loss;
  }

  // The best seed of the best setting, trained again: it gives the same bits, and no other run's weights had
  // to be kept meanwhile.
  const Run& retrain_best(const Setting& setting, std::unique_ptr<Engine>& engine) const {
    const Run* best = nullptr;
    for (const Run& run : setting.runs) {
      if (run.failure.empty() && (best == nullptr || beats(score(run), score(*best)))) best = &run;
    }
    if (best == nullptr) throw std::runtime_error("every run diverged; try a lower --lr");
    train(engine, best->recipe);
    return *best;
  }

 private:
  bool beats(double a, double b) const { return validation_.has_classes() ? a > b : a < b; }
  bool is_better(const Setting& a, const Setting& b) const {
    return a.diverged != b.diverged ? a.diverged < b.diverged : beats(a.mean, b.mean);
  }

  void train(std::unique_ptr<Engine>& engine, const Recipe& recipe) const {
    if (!engine || !engine->retune(recipe)) {
      Job job = plan_.job;
      job.recipe = recipe;
      engine.reset();
      engine = stage_.make(job);
    }
    engine->load(options_.weights.empty() ? initial_state(plan_.job.model, recipe.initialization, recipe.seed)
                                          : plan_.start);
    for (int epoch = 0; epoch < recipe.epochs; ++epoch) train_epoch(*engine, epoch);
  }

  void work(std::unique_ptr<Engine>& engine, const ProgressBar& bar) {
    for (std::size_t i = next_++; i < runs_.size(); i = next_++) {
      try {
        train(engine, runs_[i].recipe);
        runs_[i].validation = evaluate_trained(*engine, validation_);
      } catch (const Divergence& divergence) {
        runs_[i].failure = divergence.what();
      }
      const std::scoped_lock lock(progress_mutex_);
      bar.show(++done_);
    }
  }

  Setting summarize(std::size_t first) const {
    Setting setting{std::span(runs_).subspan(first, options_.seeds)};
    std::vector<double> scores;
    for (const Run& run : setting.runs) {
      if (run.failure.empty()) scores.push_back(score(run));
    }
    const auto count = static_cast<double>(scores.size());
    setting.diverged = options_.seeds - static_cast<int>(scores.size());
    for (const double value : scores) setting.mean += value / count;
    for (const double value : scores)
      setting.spread += std::pow(value - setting.mean, 2) / std::max(count - 1, 1.0);
    setting.spread = std::sqrt(setting.spread);
    return setting;
  }

  const Stage& stage_;
  const Plan& plan_;
  const Dataset& validation_;
  const Options& options_;
  std::vector<Run> runs_;
  // Kept to the end: freeing GPU memory waits for the whole card, and holds up the runs that remain.
  std::vector<std::unique_ptr<Engine>> others_;
  int at_once_ = 1;
  std::atomic<std::size_t> next_ = 0;
  std::mutex progress_mutex_;
  int done_ = 0;
};

Json to_json(const Setting& setting, const Dataset& data) {
  const Recipe& recipe = setting.runs.front().recipe;
  const bool any = setting.diverged < static_cast<int>(setting.runs.size());
  Json runs = Json::array();
  for (const Run& run : setting.runs) {
    runs.push_back({{"seed", run.recipe.seed},
                    {"validation", run.failure.empty() ? to_json(run.validation, data) : Json()},
                    {"diverged", run.failure.empty() ? Json() : Json(run.failure)}});
  }
  return {{"lr", recipe.rate},
          {"momentum", recipe.momentum},
          {"weight_decay", recipe.weight_decay},
          {"mean", any ? Json(setting.mean) : Json()},
          {"spread", any ? Json(setting.spread) : Json()},
          {"runs", runs}};
}

void print_table(const std::vector<Setting>& settings, bool classes) {
  fmt::print("{:>4}{:>10}{:>10}{:>14}  validation {} (mean ± standard deviation)\n", "rank", "lr", "momentum",
             "weight decay", classes ? "accuracy" : "loss");
  int rank = 0;
  for (const Setting& setting : settings) {
    const Recipe& recipe = setting.runs.front().recipe;
    std::string result = classes ? fmt::format("  {:.2f}% ± {:.2f}", 100 * setting.mean, 100 * setting.spread)
                                 : fmt::format("  {:.4f} ± {:.4f}", setting.mean, setting.spread);
    if (setting.diverged == static_cast<int>(setting.runs.size())) result.clear();
    if (setting.diverged > 0)
      result += fmt::format("  {} of {} diverged", setting.diverged, setting.runs.size());
    fmt::print("{:>4}{:>10g}{:>10g}{:>14g}{}\n", ++rank, recipe.rate, recipe.momentum, recipe.weight_decay,
               result);
  }
}

}  // namespace

void sweep_command(const Options& options, const Stages& stages) {
  if (!options.save.empty()) require_writable(options.save);
  Options with_validation = options;
  with_validation.needs_validation = true;
  Plan plan = make_plan(with_validation, stages);
  const Dataset validation = plan.validation.value_or(Dataset());
  const Stage& stage = choose_for(plan.job, options, stages);
  Sweep sweep(stage, plan, validation, options);
  const Stopwatch stopwatch;
  std::unique_ptr<Engine> engine = sweep.run();
  const double seconds = stopwatch.seconds();
  const std::vector<Setting> settings = sweep.ranked();
  if (!options.json) {
    fmt::print("{} runs, {} at once, in {}: {} ({}) on {}\n\n", sweep.size(), sweep.at_once(),
               describe_seconds(seconds), stage.name, name_of(plan.job.precision), engine->device());
    print_table(settings, plan.test.has_classes());
  }

  const Recipe& best = sweep.retrain_best(settings.front(), engine).recipe;
  const Metrics test = evaluate(*engine, plan.test);
  if (!options.save.empty()) save_trained(options.save, *engine, plan);
  if (!options.json) {
    fmt::print("\nbest run: rank 1, seed {}; test {}\n", best.seed, describe(test, plan.test));
    return;
  }
  Json rows = Json::array();
  for (const Setting& setting : settings) rows.push_back(to_json(setting, plan.test));
  print_json({{"stage", stage.name},
              {"precision", name_of(plan.job.precision)},
              {"device", engine->device()},
              {"model", plan.job.model.text()},
              {"validation_samples", validation.count},
              {"at_once", sweep.at_once()},
              {"seconds", seconds},
              {"settings", rows},
              {"best", {{"seed", best.seed}, {"test", to_json(test, plan.test)}}}});
}

}  // namespace nnladder
