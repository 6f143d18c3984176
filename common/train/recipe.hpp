#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "common/model/state.hpp"
#include "common/train/augmentation.hpp"
#include "common/train/class_weights.hpp"
#include "common/train/loss.hpp"

namespace nnladder {

enum class Optimizer : std::uint8_t { kSgd, kAdam, kAdamW, kMuon };
enum class Schedule : std::uint8_t { kConstant, kCosine, kOneCycle, kLinear };

NNL_HOST_DEVICE bool is_adam(Optimizer optimizer) {
  return optimizer == Optimizer::kAdam || optimizer == Optimizer::kAdamW;
}

// How to train. The defaults are the neutral ones that a list of layers gets on pictures.
struct Recipe {
  int epochs = 3;
  int batch = 128;
  double rate = 0.1;
  Optimizer optimizer = Optimizer::kSgd;
  double momentum = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  Schedule schedule = Schedule::kConstant;
  Loss loss = Loss::kCrossEntropy;
  Initialization initialization = Initialization::kByActivation;
  std::uint64_t seed = 0;
  bool shuffle = true;
  Augmentation augmentation{};
  double label_smoothing = 0;
  ClassWeights class_weights{};
  bool nesterov = false;
  // Under Muon, times the rate: for batch norm's biases, and for all else that takes plain SGD steps.
  double norm_rate_factor = 1;
  double sgd_rate_factor = 1;

  bool operator==(const Recipe&) const = default;

  // Whether every stage takes it.
  bool is_basic() const {
    return !augmentation.is_on() && label_smoothing == 0 && !class_weights.is_on() &&
           optimizer != Optimizer::kMuon;
  }
};

// The learning rate of step 0, 1, ... of `steps`, as PyTorch's CosineAnnealingLR, OneCycleLR and LinearLR
// give it. A kernel cannot hold a Recipe, so anything with its `schedule` and `rate` will do.
template <class AnyRecipe = Recipe>
NNL_HOST_DEVICE double scheduled_rate(const AnyRecipe& recipe, std::int64_t step, std::int64_t steps) {
  const auto now = static_cast<double>(step);
  const auto total = static_cast<double>(steps);
  // Half a cosine wave from `start` at 0 to `end` at 1.
  const auto anneal = [](double start, double end, double progress) {
    return end + (start - end) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  };
  if (recipe.schedule == Schedule::kConstant) return recipe.rate;
  if (recipe.schedule == Schedule::kCosine) return anneal(recipe.rate, 0, now / total);
  if (recipe.schedule == Schedule::kLinear) return recipe.rate * (1 - now / total);
  const double first_rate = recipe.rate / 25;
  const double peak = 0.3 * total - 1;
  if (now <= peak) return anneal(first_rate, recipe.rate, now / peak);
  return anneal(recipe.rate, first_rate / 1e4, (now - peak) / (total - 1 - peak));
}

}  // namespace nnladder
