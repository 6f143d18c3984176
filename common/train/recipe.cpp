#include "common/train/recipe.hpp"

#include <cmath>
#include <numbers>

namespace nnladder {
namespace {

// Half a cosine wave from `start` at 0 to `end` at 1.
double anneal(double start, double end, double progress) {
  return end + (start - end) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

}  // namespace

double scheduled_rate(const Recipe& recipe, std::int64_t step, std::int64_t steps) {
  const auto now = static_cast<double>(step);
  const auto total = static_cast<double>(steps);
  if (recipe.schedule == Schedule::kConstant) return recipe.rate;
  if (recipe.schedule == Schedule::kCosine) return anneal(recipe.rate, 0, now / total);
  if (recipe.schedule == Schedule::kLinear) return recipe.rate * (1 - now / total);
  const double first_rate = recipe.rate / 25;
  const double peak = 0.3 * total - 1;
  if (now <= peak) return anneal(first_rate, recipe.rate, now / peak);
  return anneal(recipe.rate, first_rate / 1e4, (now - peak) / (total - 1 - peak));
}

}  // namespace nnladder
