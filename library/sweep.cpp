#include <atomic>
#include <set>

#include "common/workflow/search.hpp"
#include "library/all_stages.hpp"
#include "library/contents.hpp"

namespace nnladder {
namespace {

SweepGrid grid_of(const Grid& grid) {
  if (grid.seeds < 1) throw InputError(setting("seeds") + " must be at least 1");
  if (grid.folds.value_or(2) < 2) throw InputError(setting("folds") + " must be at least 2");
  SweepGrid own{grid.models,  grid.batches,       {},         grid.learning_rates,
                grid.momenta, grid.weight_decays, grid.seeds, grid.folds};
  for (const std::string& name : grid.optimizers) {
    const std::optional<Optimizer> optimizer = choice_named<Optimizer>("optimizer", name);
    if (!optimizer) throw InputError(setting("optimizer") + " is empty");
    own.optimizers.push_back(*optimizer);
  }
  for (const std::vector<Settings>& values : grid.others) {
    GridAxis& axis = own.others.emplace_back();
    for (const Settings& value : values) axis.push_back({config_of(value).recipe});
  }
  for (const Split& split : grid.splits) own.splits.push_back({split.train, split.validation});
  own.metric = choice_named<Metric>("metric", grid.metric);
  return own;
}

Sweep::Row row_of(const Search::Setting& tried, const Config& config, const Grid& grid, Settings settings) {
  for (std::size_t i = 0; i < grid.others.size(); ++i) {
    if (grid.others[i].empty()) continue;
    const Settings& picked = grid.others[i][tried.picks[i]];
#define NNL_PICK(field, setting, ...) \
  if (picked.setting != Settings().setting) settings.setting = picked.setting;
    NNL_RECIPE_OPTIONS(NNL_PICK)
#undef NNL_PICK
    if (!picked.betas.empty()) settings.betas = picked.betas;
  }
  const RecipeChanges& recipe = config.recipe;
  if (!config.model.empty()) settings.model = config.model;
  if (recipe.optimizer) settings.optimizer = name_of(*recipe.optimizer);
  if (!recipe.betas) settings.betas.clear();
  settings.nesterov = recipe.nesterov;
  settings.bn_lr_factor = recipe.norm_rate_factor;
  settings.sgd_lr_factor = recipe.sgd_rate_factor;
  settings.batch = recipe.batch;
  settings.learning_rate = recipe.rate;
  settings.momentum = recipe.momentum;
  settings.weight_decay = recipe.weight_decay;
  settings.seed = recipe.seed.value_or(0);
  settings.validation.reset();
  settings.validation_fraction.reset();
  Sweep::Row row{std::move(settings), static_cast<int>(tried.runs.size()), tried.diverged};
  if (tried.all_diverged()) return row;
  row.mean = tried.mean;
  row.spread = tried.spread;
  return row;
}

}  // namespace

Sweep Sweep::run(const Data& data, const Settings& settings, const Grid& grid,
                 const SweepObserver& observer) {
  if (settings.patience || !settings.checkpoint.empty() || !settings.resume.empty())
    throw InputError("a sweep takes no " + setting("patience") + ", " + setting("checkpoint") + " or " +
                     setting("resume"));
  const Config config = config_of(settings);
  Search search(config, grid_of(grid), false);
  std::set<std::string> told;
  const Note tell_once = [&](const Message& note) {
    if (observer.note && told.insert(note.text()).second) observer.note(note.text());
  };
  std::atomic<bool> stopped = false;
  const auto stop = [&] {
    if (observer.stop && observer.stop()) stopped = true;
    return stopped.load();
  };
  search.run(data.contents().for_run(config), all_stages(), tell_once, stop, [&](int done) {
    if (observer.progress) observer.progress(done, search.size());
  });

  const std::vector<Search::Setting> ranked = search.ranked();
  const Search::Facts& facts = search.facts();
  Sweep sweep{{},           facts.stage,   std::string(name_of(facts.precision)),
              facts.device, facts.at_once, facts.seconds,
              stopped};
  for (const Search::Setting& tried : ranked) {
    const bool is_best = sweep.ranking.empty() && !stopped;
    sweep.ranking.push_back(
        row_of(tried, is_best ? search.with_best_seed(tried) : tried.config, grid, settings));
  }
  return sweep;
}

}  // namespace nnladder
