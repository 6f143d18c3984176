#pragma once

#include <cstdint>

#include "common/model/state.hpp"
#include "common/train/augmentation.hpp"
#include "common/train/class_weights.hpp"
#include "common/train/loss.hpp"

namespace nnladder {

enum class Optimizer : std::uint8_t { kSgd, kAdam, kAdamW, kMuon };
enum class Schedule : std::uint8_t { kConstant, kCosine, kOneCycle, kLinear };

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
// give it.
double scheduled_rate(const Recipe& recipe, std::int64_t step, std::int64_t steps);

}  // namespace nnladder
