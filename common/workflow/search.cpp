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
  struct Planned {
    Plan plan;
    std::vector<Message> notes;
  };
  const auto plan_for = [&](std::size_t group, int fold) {
    Config config = groups_[group].front().config;
    config.validation = config_.validation;
    config.needs_validation = true;
    if (grid_.folds) config.fold = {fold, *grid_.folds};
    if (!grid_.splits.empty()) config.fold = {fold, grid_.fold_count(), &grid_.splits[fold]};
    Planned planned;
    planned.plan =
        make_plan(config, data, stages, [&](const Message& text) { planned.notes.push_back(text); });
    return planned;
  };
  // A mistake in the last model should not cost the work on the first.
  for (std::size_t g = 1; g < groups_.size(); ++g) plan_for(g, 0);

  int done = 0;
  const int folds = grid_.fold_count();
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    std::future<Planned> next = std::async(std::launch::deferred, plan_for, g, 0);
    for (int fold = 0; fold < folds && !stop(); ++fold) {
      const Planned planned = next.get();
      // Cutting out a fold copies the data, which takes about as long as training on it.
      if (fold + 1 < folds) next = in_background([&, g, fold] { return plan_for(g, fold + 1); });
      if (note) std::ranges::for_each(planned.notes, note);
      const Plan& plan = planned.plan;
      metric_ = metric_for(plan, grid_.metric);
      const auto ended = [&](const SweepRun& run, const SweepOutcome& outcome) {
        if (facts_.stage.empty())
          facts_ = {plan.stage->name, plan.job.precision, outcome.device, plan.validation->count};
        if (keeps_weights_ && run.validation && (!best_network_ || merit(run.score) > best_merit_)) {
          best_network_ = outcome.network();
          best_merit_ = merit(run.score);
        }
        progress(++done);
      };
      train(groups_[g], plan, stages, fold,
            {grid_.most_at_once, !config_.weights.empty(), stop, ended, note, metric_});
    }
  }
}

void Search::train(std::span<Setting> settings, const Plan& plan, const Stages& stages, int fold,
                   const SweepControl& control) {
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
  const int at_once = plan.ensemble ? sweep_ensembles(plan, config_, stages, runs, control)
                                    : train_side_by_side(plan, runs, control);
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
