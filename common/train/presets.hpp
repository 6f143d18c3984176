// Models by name, each with the recipe that suits it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/train/recipe.hpp"

namespace nnladder {

struct Preset {
  std::string hidden_layers;
  Recipe recipe;
  int least_steps = 0;  // below which the recipe does not learn what it can
  int least_batch = recipe.batch;
  int least_samples = 0;  // over all epochs
  TestViews test_views{};
  int members = 1;

  Recipe recipe_for(int samples) const;  // if there are few, with smaller batches and more epochs
  std::string layers(int outputs) const { return hidden_layers + ",dense" + std::to_string(outputs); }
};

// What any other model than `table` gets on a table, or on real-valued targets.
Recipe table_recipe(int samples);

// What SGD's default rate is multiplied by, for an MLP on these pictures.
double rate_factor_for(const Dataset& pictures);

// Its layers fit the input, if that is given. A table has that many columns of numbers.
std::optional<Preset> find_preset(std::string_view name, const std::optional<Shape>& input = std::nullopt,
                                  int numbers = 0);

}  // namespace nnladder
