#include "common/workflow/search.hpp"

#include <fmt/format.h>

#include <cmath>
#include <future>
#include <map>

#include "common/cores.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

constexpr int kMostRuns = 100'000;

using Settings = std::vector<Search::Setting>;

// Each setting with each of the values.
template <class Value, class Set>
Settings crossed(const Settings& settings, const std::vector<Value>& values, const Set& set) {
  if (values.empty()) return settings;
  if (settings.size() * values.size() > kMostRuns)
    throw InputError(fmt::format("a sweep has at most {} runs", kMostRuns));
  Settings result;
  for (const Search::Setting& setting : settings) {
    for (const Value& value : values) set(result.emplace_back(setting), value);
  }
  return result;
}

template <class Value>
Settings crossed_in(const Settings& settings, const std::vector<Value>& values,
                    std::optional<Value> RecipeChanges::* option) {
  return crossed(settings, values,
                 [option](Search::Setting& one, const Value& value) { one.config.recipe.*option = value; });
}

// Those of a group, which can share engines.
Settings settings_of(Search::Setting group, const SweepGrid& grid) {
  // Among several optimizers, each takes only the options that are its own.
  RecipeChanges& recipe = group.config.recipe;
  const bool adam = is_adam(recipe.optimizer.value_or(Optimizer::kSgd));
  const auto is_among = [&](const auto& is_it) { return std::ranges::any_of(grid.optimizers, is_it); };
  const bool mixed = is_among(is_adam) && is_among(std::not_fn(is_adam));
  if (mixed && !adam) recipe.betas.reset();
  if (mixed && adam) {
    recipe.momentum.reset();
    recipe.nesterov.reset();
  }
  if (recipe.optimizer != Optimizer::kMuon && std::ranges::count(grid.optimizers, Optimizer::kMuon) > 0)
    recipe.norm_rate_factor = recipe.sgd_rate_factor = std::nullopt;
  Settings settings = crossed_in({group}, grid.rates, &RecipeChanges::rate);
  if (!mixed || !adam) settings = crossed_in(settings, grid.momenta, &RecipeChanges::momentum);
  return crossed_in(settings, grid.weight_decays, &RecipeChanges::weight_decay);
}

void summarize(Search::Setting& setting) {
  std::vector<double> scores;
  for (const auto& [fold, run] : setting.runs) {
    if (run.validation) scores.push_back(run.score);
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
  if (!grid.splits.empty() && (grid.folds || config.limit || config.validation)) {
    throw InputError(setting("splits") + " goes without " + setting("folds") + ", " + setting("limit") +
                     " and " + setting("validation"));
  }
  if (config.tune) throw InputError("a sweep is a search of its own; leave out " + setting("tune"));
  Settings groups{{config}};
  groups.front().config.validation.reset();
  groups =
      crossed(groups, grid.models, [](Setting& one, const std::string& model) { one.config.model = model; });
  groups = crossed_in(groups, grid.optimizers, &RecipeChanges::optimizer);
  groups = crossed_in(groups, grid.batches, &RecipeChanges::batch);
  for (const GridAxis& axis : grid.others) {
    for (Setting& one : groups) one.picks.push_back(0);
    groups = crossed(groups, axis, [&](Setting& one, const GridValue& value) {
      one.config.recipe.add(value.changes);
      one.picks.back() = &value - axis.data();
    });
  }
  for (const Setting& group : groups) {
    const double runs =
        size_ + 1.0 * groups_.emplace_back(settings_of(group, grid)).size() * grid.seeds * grid.fold_count();
    if (runs > kMostRuns) throw InputError(fmt::format("a sweep has at most {} runs", kMostRuns));
    size_ = static_cast<int>(runs);
  }
}

void Search::run(const SplitData& data, const Stages& stages, const Note& note,
                 const std::function<bool()>& stop, const std::function<void(int)>& progress) {
  const auto plan_for = [&](std::size_t group, int fold) {
    Config config = groups_[group].front().config;
    config.validation = config_.validation;
    config.needs_validation = true;
    if (grid_.folds) config.fold = {fold, *grid_.folds};
    if (!grid_.splits.empty()) config.fold = {fold, grid_.fold_count(), &grid_.splits[fold]};
    config.runs = size_;
    Planned planned{{}, {}, group, fold};
    planned.plan =
        make_plan(config, data, stages, [&](const Message& text) { planned.notes.push_back(text); });
    return planned;
  };
  // A mistake in the last model should not cost the work on the first.
  for (std::size_t g = 1; g < groups_.size(); ++g) plan_for(g, 0);

  int done = 0;
  SweepControl control{grid_.most_at_once, !config_.weights.empty(), stop};
  control.note = note;
  control.keeps_weights = keeps_weights_;
  control.ended = [&](const SweepRun& run, const SweepOutcome& outcome) {
    if (facts_.device.empty()) facts_.device = outcome.device;
    if (keeps_weights_ && run.validation && (!best_network_ || merit(run.score) > best_merit_)) {
      best_network_ = outcome.network();
      best_merit_ = merit(run.score);
    }
    progress(++done);
  };

  // A cohort is fastest when it is full, so plans for one wait for each other, while their data is small.
  constexpr std::size_t kValuesWaiting = 100'000'000;
  std::deque<Planned> waiting;
  std::size_t values = 0;
  const int folds = grid_.fold_count();
  const std::size_t plans = groups_.size() * folds;
  const auto plan_number = [&](std::size_t i) { return plan_for(i / folds, static_cast<int>(i % folds)); };
  std::future<Planned> next = std::async(std::launch::deferred, plan_number, 0);
  for (std::size_t i = 0; i < plans && !stop(); ++i) {
    Planned planned = next.get();
    // Cutting out a fold copies the data, which takes about as long as training on it.
    if (i + 1 < plans) next = in_background([&, i] { return plan_number(i + 1); });
    if (note) std::ranges::for_each(planned.notes, note);
    const Plan& plan = planned.plan;
    control.metric = metric_ = metric_for(plan, grid_.metric);
    if (i == 0) facts_ = {plan.stage->name, plan.job.precision, "", plan.validation->count};
    const bool waits = plan.stage->make_cohort != nullptr;
    if (!waits) train(std::exchange(waiting, {}), stages, control);
    values = (waiting.empty() ? 0 : values) + plan.job.data->bytes.size() + plan.job.data->float_count();
    waiting.push_back(std::move(planned));
    if (!waits || values > kValuesWaiting || i + 1 == plans)
      train(std::exchange(waiting, {}), stages, control);
  }
}

void Search::train(std::deque<Planned> plans, const Stages& stages, const SweepControl& control) {
  if (plans.empty()) return;
  std::vector<PlannedRuns> all;
  for (Planned& planned : plans) {
    const Recipe& recipe = planned.plan.job.recipe;
    for (const Setting& setting : groups_[planned.group]) {
      const RecipeChanges& own = setting.config.recipe;
      for (int seed = 0; seed < grid_.seeds; ++seed) {
        planned.runs.push_back({changed(recipe, {.rate = own.rate,
                                                 .momentum = own.momentum,
                                                 .weight_decay = own.weight_decay,
                                                 .seed = recipe.seed + seed})});
      }
    }
    all.push_back({&planned.plan, planned.runs});
  }
  const Stopwatch stopwatch;
  const auto [first, runs] = all.front();
  const int at_once = sweeps_as_members(*first) ? sweep_as_members(all, config_, stages, control)
                                                : train_side_by_side(*first, runs, control);
  facts_.at_once = std::max(facts_.at_once, at_once);
  facts_.seconds += stopwatch.seconds();
  for (Planned& planned : plans) {
    for (std::size_t i = 0; i < planned.runs.size(); ++i) {
      Setting& setting = groups_[planned.group][i / grid_.seeds];
      SweepRun& run = planned.runs[i];
      setting.model = planned.plan.job.model.text();
      if (run.validation || run.divergence) setting.runs.emplace_back(planned.fold, std::move(run));
    }
  }
}

std::vector<Search::Setting> Search::ranked() const {
  std::vector<Setting> settings;
  for (const std::vector<Setting>& group : groups_) {
    for (const Setting& setting : group) {
      if (!setting.runs.empty()) summarize(settings.emplace_back(setting));
    }
  }
  std::ranges::stable_sort(settings, {}, [&](const Setting& setting) {
    return std::tuple(setting.all_diverged(), setting.diverged, -merit(setting.mean));
  });
  return settings;
}

Config Search::with_best_seed(const Setting& setting) const {
  std::map<std::uint64_t, double> merits;  // summed over the folds
  for (const auto& [fold, run] : setting.runs)
    merits[run.recipe.seed] += run.validation ? merit(run.score) : -INFINITY;
  const auto best = std::ranges::max_element(merits, {}, [](const auto& entry) { return entry.second; });
  if (!std::isfinite(best->second))
    throw Divergence("every run diverged; try a lower " + nnladder::setting("learning_rate"));
  Config config = setting.config;
  config.recipe.seed = best->first;
  return config;
}

}  // namespace nnladder
