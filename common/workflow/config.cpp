#include "common/workflow/config.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

void require_within(const char* name, double value, double least, double below = INFINITY) {
  if (value >= least && value < below) return;
  throw InputError(setting(name) +
                   fmt::format(" must be at least {} and {}, not {}", least,
                               std::isfinite(below) ? fmt::format("below {}", below) : "finite", value));
}

// A choice is within its range by its type.
template <class T>
void check_option(const char* name, const T& value, double least, double below) {
  if constexpr (std::is_same_v<T, Augmentation>) require_within(name, value.shift, least, below);
  if constexpr (std::is_same_v<T, int> || std::is_same_v<T, double>)
    require_within(name, value, least, below);
}

// What suited one kind of optimizer is far off for another.
void switch_optimizer(Recipe& recipe, Optimizer now) {
  const Optimizer before = std::exchange(recipe.optimizer, now);
  if (now == before) return;
  if (before == Optimizer::kMuon || now == Optimizer::kMuon) {
    recipe.weight_decay = 0;
    recipe.nesterov = now == Optimizer::kMuon;
    recipe.momentum = is_adam(now) ? 0 : 0.9;
    recipe.norm_rate_factor = recipe.sgd_rate_factor = 1;
  }
  if (before == Optimizer::kAdamW) recipe.weight_decay = 0;  // which the others add to the gradient
  if (now == Optimizer::kSgd) recipe.rate = Recipe().rate;
  if (now == Optimizer::kMuon) recipe.rate = 0.02;
  if (is_adam(now) && !is_adam(before)) recipe.rate = 1e-3;
  if (now == Optimizer::kAdamW) recipe.weight_decay = 0.01;
}

void require_of_optimizer(const RecipeChanges& changes, const Recipe& recipe) {
  const bool adam = is_adam(recipe.optimizer);
  if (adam && (changes.momentum.value_or(0) != 0 || changes.nesterov.value_or(false))) {
    throw InputError(setting(changes.momentum.value_or(0) != 0 ? "momentum" : "nesterov") +
                     " is SGD's; Adam takes " + setting("betas"));
  }
  if (changes.betas && !adam) {
    throw InputError(setting("betas") + " is Adam's; add " + setting("optimizer") + " adam, or use " +
                     setting("momentum"));
  }
  if (changes.nesterov.value_or(false) && changes.momentum.value_or(recipe.momentum) == 0)
    throw InputError(setting("nesterov") + " needs a " + setting("momentum") + " above 0");
  const bool has_factor = changes.norm_rate_factor.value_or(1) != 1;
  if (recipe.optimizer != Optimizer::kMuon && (has_factor || changes.sgd_rate_factor.value_or(1) != 1)) {
    throw InputError(setting(has_factor ? "bn_lr_factor" : "sgd_lr_factor") + " is Muon's; add " +
                     setting("optimizer") + " muon");
  }
}

}  // namespace

void RecipeChanges::add(const RecipeChanges& more) {
#define NNL_ADD(field, ...) \
  if (more.field) field = more.field;
  NNL_RECIPE_OPTIONS(NNL_ADD)
#undef NNL_ADD
  if (more.betas) betas = more.betas;
}

TestViews TestViewChanges::applied_to(TestViews views) const {
  views = all.value_or(views);
  views.flip = flip.value_or(views.flip);
  return views;
}

void validate(const Placement& placement) {
  require_within("threads", placement.threads, 0, kMostThreads + 1);
  require_within("device", placement.device, 0);
}

void validate(const Recipe& recipe) {
#define NNL_CHECK(field, setting, flag, least, below, help) \
  check_option(#setting, recipe.field, least, below);
  NNL_RECIPE_OPTIONS(NNL_CHECK)
#undef NNL_CHECK
  require_within("betas", recipe.beta1, 0, 1);
  require_within("betas", recipe.beta2, 0, 1);
  require_within("epsilon", recipe.epsilon, 0);
  if (recipe.loss == Loss::kCrossEntropy) return;
  if (recipe.label_smoothing > 0 || recipe.class_weights.is_on()) {
    throw InputError(setting(recipe.label_smoothing > 0 ? "label_smoothing" : "class_weights") +
                     " needs classes and cross-entropy, and this run's loss is mse");
  }
}

void validate(const Config& config) {
  if (!config.weights.empty() && !config.resume.empty())
    throw InputError("give " + setting("weights") + " or " + setting("resume") + ", not both");
  require_within("limit", config.limit.value_or(1), 1);
  if (const double held = config.validation.value_or(1);
      !(held > 0) || (held > 1 && held != std::floor(held)))
    throw InputError(setting("validation") +
                     fmt::format(" must be at least 1 and whole, or a fraction, not {}", held));
  if (config.fold && config.validation)
    throw InputError("give " + setting("folds") + " or " + setting("validation") + ", not both");
  require_within("patience", config.patience.value_or(1), 1);
  require_within("ensemble", config.ensemble.value_or(1), 1, limits::kMembers + 1);
  require_within("time_limit", config.time_limit.value_or(0), 0);
  validate(config.placement);
}

Recipe changed(Recipe recipe, const RecipeChanges& changes) {
  switch_optimizer(recipe, changes.optimizer.value_or(recipe.optimizer));
  require_of_optimizer(changes, recipe);
  if (changes.betas) {
    recipe.beta1 = changes.betas->front();
    recipe.beta2 = changes.betas->back();
  }
  if (changes.loss.value_or(recipe.loss) == Loss::kMse) recipe.label_smoothing = 0;  // unless it is asked for
#define NNL_APPLY(field, ...) recipe.field = changes.field.value_or(recipe.field);
  NNL_RECIPE_OPTIONS(NNL_APPLY)
#undef NNL_APPLY
  validate(recipe);
  return recipe;
}

}  // namespace nnladder
