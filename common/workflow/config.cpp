#include "common/workflow/config.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/error.hpp"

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

}  // namespace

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
  if (recipe.label_smoothing > 0 || recipe.class_weights != ClassWeights::kNone) {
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
  validate(config.placement);
}

Recipe changed(Recipe recipe, const RecipeChanges& changes) {
  const Optimizer before = recipe.optimizer;
  recipe.optimizer = changes.optimizer.value_or(before);
  const bool sgd = recipe.optimizer == Optimizer::kSgd;
  if (sgd != (before == Optimizer::kSgd)) recipe.rate = sgd ? Recipe().rate : 1e-3;  // the old one is far off
  if (recipe.optimizer == Optimizer::kAdamW && before != Optimizer::kAdamW) recipe.weight_decay = 0.01;
  if (!sgd && changes.momentum.value_or(0) != 0)
    throw InputError(setting("momentum") + " is SGD's; Adam takes " + setting("betas"));
  if (changes.betas) {
    if (sgd) {
      throw InputError(setting("betas") + " is Adam's; add " + setting("optimizer") + " adam, or use " +
                       setting("momentum"));
    }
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
