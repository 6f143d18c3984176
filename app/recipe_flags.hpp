// The flags that follow from common/workflow/recipe_options.hpp.
#pragma once

#include <any>
#include <map>

#include "app/flags.hpp"
#include "common/workflow/search.hpp"

namespace nnladder {

constexpr int kMost = 1'000'000'000;

template <class T>
ValueKind<T> kind_of_option(int least, double below) {
  if constexpr (std::is_enum_v<T>) {
    return choice(static_cast<T>(least));
  } else if constexpr (std::is_integral_v<T>) {
    return whole<T>(least, std::is_signed_v<T> ? kMost : std::numeric_limits<T>::max());
  } else if constexpr (std::is_same_v<T, Augmentation>) {
    return {"flip,shiftN", parse_augmentation};
  } else {
    return real(below, least);
  }
}

// With a grid, those that a sweep varies take lists.
inline void add_recipe_flags(Flags& flags, RecipeChanges& recipe, SweepGrid* grid) {
  std::map<const void*, std::any> lists;
  if (grid != nullptr) {
    lists = {{&recipe.batch, &grid->batches},
             {&recipe.optimizer, &grid->optimizers},
             {&recipe.rate, &grid->rates},
             {&recipe.momentum, &grid->momenta},
             {&recipe.weight_decay, &grid->weight_decays}};
  }
  const auto add = [&]<class T>(std::optional<T>& target, [[maybe_unused]] const T& usual,
                                const std::string& flag, int least, double below, const char* help) {
    if constexpr (std::is_same_v<T, bool>) {
      if (!usual) flags.turn("--" + flag, true, target, help);
      flags.turn("--no-" + flag, false, target, usual ? help : "Not, even if the recipe has it");
    } else {
      auto* list = lists.contains(&target) ? std::any_cast<std::vector<T>*>(lists[&target]) : nullptr;
      flags.swept("--" + flag, target, list, kind_of_option<T>(least, below), help);
    }
  };
#define NNL_FLAG(field, setting, flag, least, below, help) \
  add(recipe.field, Recipe().field, flag, least, below, help);
  NNL_RECIPE_OPTIONS(NNL_FLAG)
#undef NNL_FLAG
  flags.one("--betas", recipe.betas, two_below(1), "Adam's decay rates (0.9,0.999)");
}

}  // namespace nnladder
