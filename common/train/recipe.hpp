#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/model/state.hpp"
#include "common/train/augmentation.hpp"
#include "common/train/loss.hpp"

namespace nnladder {

enum class Optimizer : std::uint8_t { kSgd, kAdam, kAdamW, kMuon };
enum class Schedule : std::uint8_t { kConstant, kCosine, kOneCycle, kLinear };
enum class ClassWeights : std::uint8_t { kNone, kBalanced };  // balanced: inverse to each class's size

inline bool is_adam(Optimizer optimizer) {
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
  ClassWeights class_weights = ClassWeights::kNone;
  bool nesterov = false;
  // Under Muon, times the rate: for batch norm's biases, and for all else that takes plain SGD steps.
  double norm_rate_factor = 1;
  double sgd_rate_factor = 1;

  // Whether every stage takes it.
  bool is_basic() const {
    return !augmentation.is_on() && label_smoothing == 0 && class_weights == ClassWeights::kNone &&
           optimizer != Optimizer::kMuon;
  }
};

// The learning rate of step 0, 1, ... of `steps`, as PyTorch's CosineAnnealingLR, OneCycleLR and LinearLR
// give it.
double scheduled_rate(const Recipe& recipe, std::int64_t step, std::int64_t steps);

struct Preset {
  std::string hidden_layers;
  Recipe recipe;
  int least_steps = 0;  // below which the recipe does not learn what it can
  int least_batch = recipe.batch;
  int least_samples = 0;  // over all epochs
  TestViews test_views{};

  Recipe recipe_for(int samples) const;  // if there are few, with smaller batches and more epochs
  std::string layers(int outputs) const { return hidden_layers + ",dense" + std::to_string(outputs); }
};

// What any model gets on a table, or on real-valued targets.
Recipe table_recipe(int samples);

// What SGD's default rate is multiplied by, for an MLP on these pictures.
double rate_factor_for(const Dataset& pictures);

// Its layers fit the input, if that is given.
std::optional<Preset> find_preset(std::string_view name, const std::optional<Shape>& input = std::nullopt);

}  // namespace nnladder
