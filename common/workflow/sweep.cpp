#include "common/workflow/sweep.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <future>
#include <mutex>

#include "common/error.hpp"

namespace nnladder {
namespace {

std::vector<Sweep::Run> runs_of(const SweepGrid& grid, const Recipe& base) {
  const auto or_unchanged = [](const std::vector<double>& list) {
    std::vector<std::optional<double>> values(list.begin(), list.end());
    if (values.empty()) values.emplace_back();
    return values;
  };
  constexpr std::size_t kMostRuns = 100'000;
  std::vector<Sweep::Run> runs;
  for (const auto rate : or_unchanged(grid.rates)) {
    for (const auto momentum : or_unchanged(grid.momenta)) {
      for (const auto decay : or_unchanged(grid.weight_decays)) {
        for (int seed = 0; seed < grid.seeds; ++seed) {
          if (runs.size() == kMostRuns)
            throw InputError(fmt::format("a sweep has at most {} runs", kMostRuns));
          runs.push_back({changed(
              base, {.rate = rate, .momentum = momentum, .weight_decay = decay, .seed = base.seed + seed})});
        }
      }
    }
  }
  return runs;
}

}  // namespace

Sweep::Sweep(const Plan& plan, const SweepGrid& grid, bool same_start)
    : plan_(plan), grid_(grid), same_start_(same_start), runs_(runs_of(grid, plan.job.recipe)) {}

void Sweep::run(const std::function<void(int)>& progress) {
  Job first = plan_.job;
  first.recipe = runs_.front().recipe;
  engines_.push_back(plan_.stage->make(first));
  engines_.resize(std::min({engine().runs_at_once(), grid_.most_at_once, static_cast<int>(runs_.size())}));
  make_ = engine().sibling_maker();
  if (!make_) make_ = plan_.stage->make;

  std::atomic<std::size_t> next = 0;
  std::mutex progress_mutex;
  int done = 0;
  const auto work = [&](std::unique_ptr<Engine>& own) {
    for (std::size_t i = next++; i < runs_.size(); i = next++) {
      try {
        train(own, runs_[i].recipe);
        runs_[i].validation = evaluate_trained(*own, *plan_.validation);
      } catch (const Divergence& divergence) {
        runs_[i].divergence = divergence.message();
      }
      const std::scoped_lock lock(progress_mutex);
      progress(++done);
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < engines_.size(); ++i)
    helpers.push_back(std::async(std::launch::async, work, std::ref(engines_[i])));
  work(engines_.front());
  for (std::future<void>& helper : helpers) helper.get();
}

std::vector<Sweep::Setting> Sweep::ranked() const {
  std::vector<Setting> settings;
  for (std::size_t first = 0; first < runs_.size(); first += grid_.seeds)
    settings.push_back(summarize(first));
  std::ranges::stable_sort(settings, [&](const Setting& a, const Setting& b) {
    return a.diverged != b.diverged ? a.diverged < b.diverged : beats(a.mean, b.mean);
  });
  return settings;
}

const Sweep::Run& Sweep::retrain_best(const Setting& setting) {
  const Run* best = nullptr;
  for (const Run& run : setting.runs) {
    if (!run.divergence && (best == nullptr || beats(score(run), score(*best)))) best = &run;
  }
  if (best == nullptr)
    throw Divergence("every run diverged; try a lower " + nnladder::setting("learning_rate"));
  train(engines_.front(), best->recipe);
  return *best;
}

double Sweep::score(const Run& run) const {
  return plan_.validation->has_classes() ? run.validation.accuracy : run.validation.loss;
}

bool Sweep::beats(double a, double b) const { return plan_.validation->has_classes() ? a > b : a < b; }

void Sweep::train(std::unique_ptr<Engine>& engine, const Recipe& recipe) const {
  if (!engine || !engine->retune(recipe)) {
    Job job = plan_.job;
    job.recipe = recipe;
    if (at_once() > 1) job.threads = 1;  // the runs are the parallelism
    engine.reset();
    engine = make_(job);
  }
  engine->load(same_start_ ? plan_.start
                           : initial_state(plan_.job.model, recipe.initialization, recipe.seed));
  History history;
  train_epochs(*engine, history);
}

Sweep::Setting Sweep::summarize(std::size_t first) const {
  Setting setting{std::span(runs_).subspan(first, grid_.seeds)};
  std::vector<double> scores;
  for (const Run& run : setting.runs) {
    if (!run.divergence) scores.push_back(score(run));
  }
  const auto count = static_cast<double>(scores.size());
  setting.diverged = grid_.seeds - static_cast<int>(scores.size());
  for (const double value : scores) setting.mean += value / count;
  for (const double value : scores)
    setting.spread += std::pow(value - setting.mean, 2) / std::max(count - 1, 1.0);
  setting.spread = std::sqrt(setting.spread);
  return setting;
}

}  // namespace nnladder
