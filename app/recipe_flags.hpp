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
  } else if constexpr (std::is_same_v<T, ClassWeights>) {
    return {"balanced|A=X,B=Y", parse_class_weights};
  } else {
    return real(below, least);
  }
}

// An option's values in a sweep. Those that have commas of their own are joined by slashes.
template <class T>
ValueKind<GridAxis> axis_of(const std::string& flag, std::optional<T> RecipeChanges::* option,
                            const ValueKind<T>& kind) {
  const char between = kind.name.find(',') == std::string::npos ? ',' : '/';
  return {kind.name + between + "...", [=](const std::string& given) {
            GridAxis axis;
            for (const std::string& part : split(given, between))
              axis.emplace_back(GridValue{{}, flag, part}).changes.*option = kind.parse(part);
            return axis;
          }};
}

// With a grid, they take lists. The seeds have a flag of their own there, and the loss decides how the data
// is read.
inline void add_recipe_flags(Flags& flags, RecipeChanges& recipe, SweepGrid* grid) {
  std::map<const void*, std::any> lists;
  if (grid != nullptr) {
    lists = {{&recipe.batch, &grid->batches},
             {&recipe.optimizer, &grid->optimizers},
             {&recipe.rate, &grid->rates},
             {&recipe.momentum, &grid->momenta},
             {&recipe.weight_decay, &grid->weight_decays}};
  }
  const auto add_value = [&]<class T>(std::optional<T> RecipeChanges::* option, const std::string& flag,
                                      const ValueKind<T>& kind, const char* help) {
    std::optional<T>& target = recipe.*option;
    if (grid == nullptr || flag == "seed" || flag == "loss") {
      flags.one("--" + flag, target, kind, help);
    } else if (lists.contains(&target)) {
      flags.swept("--" + flag, *std::any_cast<std::vector<T>*>(lists[&target]), kind, help);
    } else {
      flags.one("--" + flag, grid->others.emplace_back(), axis_of(flag, option, kind), help);
    }
  };
  const auto add = [&]<class T>(std::optional<T> RecipeChanges::* option, [[maybe_unused]] const T& usual,
                                const std::string& flag, int least, double below, const char* help) {
    if constexpr (std::is_same_v<T, bool>) {
      if (!usual) flags.turn("--" + flag, true, recipe.*option, help);
      flags.turn("--no-" + flag, false, recipe.*option, usual ? help : "Not, even if the recipe has it");
    } else {
      add_value(option, flag, kind_of_option<T>(least, below), help);
    }
  };
#define NNL_FLAG(field, setting, flag, least, below, help) \
  add(&RecipeChanges::field, Recipe().field, flag, least, below, help);
  NNL_RECIPE_OPTIONS(NNL_FLAG)
#undef NNL_FLAG
  add_value(&RecipeChanges::betas, "betas", two_below(1), "Adam's decay rates (0.9,0.999)");
}

}  // namespace nnladder
