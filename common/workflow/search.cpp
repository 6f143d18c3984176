#include "common/workflow/search.hpp"

#include <fmt/format.h>

#include <cmath>
#include <future>
#include <map>

#include "common/cores.hpp"
#include "common/error.hpp"
#include "common/workflow/training.hpp"

namespace nnladder {
namespace {

constexpr int kMostRuns = 100'000;

// Each configuration with each of the values.
template <class Value, class Set>
std::vector<Config> crossed(const std::vector<Config>& configs, const std::vector<Value>& values,
                            const Set& set) {
  if (values.empty()) return configs;
  if (configs.size() * values.size() > kMostRuns)
    throw InputError(fmt::format("a sweep has at most {} runs", kMostRuns));
  std::vector<Config> result;
  for (const Config& config : configs) {
    for (const Value& value : values) set(result.emplace_back(config), value);
  }
  return result;
}

std::vector<Search::Setting> settings_of(Config config, const SweepGrid& grid) {
  // Among several optimizers, each takes only the options that are its own.
  const bool adam = is_adam(config.recipe.optimizer.value_or(Optimizer::kSgd));
  const auto is_among = [&](const auto& is_it) { return std::ranges::any_of(grid.optimizers, is_it); };
  const bool mixed = is_among(is_adam) && is_among(std::not_fn(is_adam));
  if (mixed && !adam) config.recipe.betas.reset();
  if (mixed && adam) config.recipe.momentum.reset(), config.recipe.nesterov.reset();
  if (config.recipe.optimizer != Optimizer::kMuon &&
      std::ranges::count(grid.optimizers, Optimizer::kMuon) > 0)
    config.recipe.norm_rate_factor = config.recipe.sgd_rate_factor = std::nullopt;
  std::vector<Config> configs =
      crossed({config}, grid.rates, [](Config& c, double rate) { c.recipe.rate = rate; });
  if (!mixed || !adam)
    configs = crossed(configs, grid.momenta, [](Config& c, double value) { c.recipe.momentum = value; });
  configs =
      crossed(configs, grid.weight_decays, [](Config& c, double decay) { c.recipe.weight_decay = decay; });
  std::vector<Search::Setting> settings(configs.size());
  for (std::size_t i = 0; i < configs.size(); ++i) settings[i].config = std::move(configs[i]);
  return settings;
}

void summarize(Search::Setting& setting, bool has_classes) {
  std::vector<double> scores;
  for (const auto& [fold, run] : setting.runs) {
    if (run.validation) scores.push_back(has_classes ? run.validation->accuracy : run.validation->loss);
  }
  const auto count = static_cast<double>(scores.size());
  setting.diverged = static_cast<int>(setting.runs.size() - scores.size());
  for (const double value : scores) setting.mean += value / count;
  for (const double value : scores)
    setting.spread += std::pow(value - setting.mean, 2) / std::max(count - 1, 1.0);
  setting.spread = std::sqrt(setting.spread);
}

}  // namespace

Search::Search(const Config& config, const SweepGrid& grid, bool keeps_weights)
    : config_(config), grid_(grid), keeps_weights_(keeps_weights) {
  Config on_all_rows = config;
  on_all_rows.validation.reset();
  std::vector<Config> configs =
      crossed({on_all_rows}, grid.models, [](Config& c, const std::string& model) { c.model = model; });
  configs = crossed(configs, grid.optimizers,
                    [](Config& c, Optimizer optimizer) { c.recipe.optimizer = optimizer; });
  configs = crossed(configs, grid.batches, [](Config& c, int batch) { c.recipe.batch = batch; });
  for (const Config& group : configs) {
    const double runs = size_ + 1.0 * groups_.emplace_back(settings_of(group, grid)).size() * grid.seeds *
                                    grid.folds.value_or(1);
    if (runs > kMostRuns) throw InputError(fmt::format("a sweep has at most {} runs", kMostRuns));
    size_ = static_cast<int>(runs);
  }
}

void Search::run(const SplitData& data, const Stages& stages, const Note& note,
                 const std::function<bool()>& stop, const std::function<void(int)>& progress) {
  struct Planned {
    Plan plan;
    std::vector<Message> notes;
  };
  const auto plan_for = [&](std::size_t group, int fold) {
    Config config = groups_[group].front().config;
    config.validation = config_.validation;
    config.needs_validation = true;
    if (grid_.folds) config.fold = {fold, *grid_.folds};
    Planned planned;
    planned.plan =
        make_plan(config, data, stages, [&](const Message& text) { planned.notes.push_back(text); });
    return planned;
  };
  // A mistake in the last model should not cost the work on the first.
  for (std::size_t g = 1; g < groups_.size(); ++g) plan_for(g, 0);

  int done = 0;
  const int folds = grid_.folds.value_or(1);
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    std::future<Planned> next = std::async(std::launch::deferred, plan_for, g, 0);
    for (int fold = 0; fold < folds && !stop(); ++fold) {
      const Planned planned = next.get();
      // Cutting out a fold copies the data, which takes about as long as training on it.
      if (fold + 1 < folds) next = in_background([&, g, fold] { return plan_for(g, fold + 1); });
      if (note) std::ranges::for_each(planned.notes, note);
      const Plan& plan = planned.plan;
      has_classes_ = plan.job.data->has_classes();
      const auto ended = [&](const SweepRun& run, const Engine& engine) {
        if (facts_.stage.empty())
          facts_ = {plan.stage->name, plan.job.precision, engine.device(), plan.validation->count};
        if (keeps_weights_ && run.validation && (!best_network_ || merit(*run.validation) > best_merit_)) {
          best_network_ = network_of(engine, plan.schema);
          best_merit_ = merit(*run.validation);
        }
        progress(++done);
      };
      train(groups_[g], plan, fold, {grid_.most_at_once, !config_.weights.empty(), stop, ended, note});
    }
  }
}

void Search::train(std::span<Setting> settings, const Plan& plan, int fold, const SweepControl& control) {
  std::vector<SweepRun> runs;
  for (const Setting& setting : settings) {
    const RecipeChanges& own = setting.config.recipe;
    for (int seed = 0; seed < grid_.seeds; ++seed) {
      runs.push_back({changed(plan.job.recipe, {.rate = own.rate,
                                                .momentum = own.momentum,
                                                .weight_decay = own.weight_decay,
                                                .seed = plan.job.recipe.seed + seed})});
    }
  }
  const Stopwatch stopwatch;
  const int at_once = train_side_by_side(plan, runs, control);
  facts_.at_once = std::max(facts_.at_once, at_once);
  facts_.seconds += stopwatch.seconds();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Setting& setting = settings[i / grid_.seeds];
    setting.model = plan.job.model.text();
    if (runs[i].validation || runs[i].divergence) setting.runs.emplace_back(fold, std::move(runs[i]));
  }
}

std::vector<Search::Setting> Search::ranked() const {
  std::vector<Setting> settings;
  for (const std::vector<Setting>& group : groups_) {
    for (const Setting& setting : group) {
      if (!setting.runs.empty()) summarize(settings.emplace_back(setting), has_classes_);
    }
  }
  std::ranges::stable_sort(settings, {}, [&](const Setting& setting) {
    return std::tuple(setting.all_diverged(), setting.diverged, has_classes_ ? -setting.mean : setting.mean);
  });
  return settings;
}

Config Search::with_best_seed(const Setting& setting) const {
  std::map<std::uint64_t, double> merits;  // summed over the folds
  for (const auto& [fold, run] : setting.runs)
    merits[run.recipe.seed] += run.validation ? merit(*run.validation) : -INFINITY;
  const auto best = std::ranges::max_element(merits, {}, [](const auto& entry) { return entry.second; });
  if (!std::isfinite(best->second))
    throw Divergence("every run diverged; try a lower " + nnladder::setting("learning_rate"));
  Config config = setting.config;
  config.recipe.seed = best->first;
  return config;
}

}  // namespace nnladder
