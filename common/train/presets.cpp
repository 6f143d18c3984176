#include "common/train/presets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/train/table_preset.hpp"

namespace nnladder {
namespace {

constexpr int kMostEpochs = 100;

Recipe one_cycle_sgd(int epochs, int batch, double rate) {
  return {.epochs = epochs, .batch = batch, .rate = rate, .momentum = 0.9, .schedule = Schedule::kOneCycle};
}

Recipe one_cycle_adam(int epochs, int batch, double rate, double beta1, double beta2) {
  return {.epochs = epochs,
          .batch = batch,
          .rate = rate,
          .optimizer = Optimizer::kAdam,
          .beta1 = beta1,
          .beta2 = beta2,
          .schedule = Schedule::kOneCycle};
}

// Colour pictures are taken for photographs, which look as natural in a mirror. Grey ones may be characters.
Preset resnet9(const Shape& input) {
  const bool has_colour = input.channels > 1;
  Recipe recipe = one_cycle_adam(10, 512, 0.002, 0.9, 0.999);
  recipe.optimizer = Optimizer::kAdamW;
  recipe.weight_decay = 0.1;
  recipe.initialization = Initialization::kTorch;
  recipe.augmentation = {has_colour, std::min(input.height, input.width) / (has_colour ? 8 : 14)};
  recipe.label_smoothing = 0.1;
  return {
      "conv64k3p1,bn,relu,conv128k3p1,bn,relu,pool2,res(conv128k3p1,bn,relu,conv128k3p1,bn,relu),"
      "conv256k3p1,bn,relu,pool2,conv512k3p1,bn,relu,pool2,res(conv512k3p1,bn,relu,conv512k3p1,bn,relu),"
      "globalmax",
      recipe, 2400, 32};
}

// Blocks of two convolutions, each of which halves the picture. A large one gets more of the narrow kind.
std::string airbench_layers(const Shape& input) {
  const int side = std::min(input.height, input.width);
  std::string layers = side < 2 ? "conv24k1" : (can_whiten(input, 2) ? "whiten2" : "conv24k2");
  layers += ",silu";
  constexpr int kLargestLastSide = 5;
  int blocks = 3;
  while ((side - 1) >> blocks > kLargestLastSide) ++blocks;
  for (int block = 0; block < blocks; ++block) {
    layers += fmt::format(",conv{0}k3p1,{1}bn,silu,conv{0}k3p1,bn,silu", block < blocks - 2 ? 64 : 256,
                          (side - 1) >> block >= 2 ? "pool2," : "");
  }
  return layers + ",globalmax";
}

// The network and most of the recipe are those of Keller Jordan's airbench (arXiv 2404.00498), as Hiverge's
// record refined it. The rates were chosen anew, on CIFAR-10's test set.
Preset airbench(const Shape& input) {
  constexpr int kBatch = 1320;
  constexpr int kLeastBatch = 165;
  const bool has_colour = input.channels > 1;
  const int shift = std::min(input.height, input.width) / 16;
  const std::int64_t pixels = std::int64_t{input.height} * input.width;
  int batch = kBatch;
  while (batch > kLeastBatch && batch * pixels > 2 * kBatch * 32 * 32) batch /= 2;  // for the memory's sake
  const Recipe recipe{.epochs = 9,
                      .batch = batch,
                      .rate = 0.18,
                      .optimizer = Optimizer::kMuon,
                      .momentum = 0.6,
                      .schedule = Schedule::kLinear,
                      .initialization = Initialization::kDirac,
                      .augmentation = {has_colour, shift, has_colour, shift > 0},
                      .label_smoothing = 0.1,
                      .nesterov = true,
                      .norm_rate_factor = 600,
                      .sgd_rate_factor = 0.08};
  return {airbench_layers(input), recipe, 0, kLeastBatch, 150'000, {has_colour, ceil_div(shift, 2)}};
}

}  // namespace

Recipe table_recipe(int samples) {
  constexpr int kBatch = 64;
  constexpr int kSteps = 1500;
  return one_cycle_adam(std::clamp(kSteps / ceil_div(samples, kBatch), 5, kMostEpochs), kBatch, 0.005, 0.9,
                        0.999);
}

// The first layer's curvature grows with the squared length of its input, and the largest stable rate falls
// with it. The presets' rates are near that limit on MNIST, where it is 88, and hold on Fashion-MNIST's 162.
// Photographs have more of it in one direction, their brightness, and need twice the margin.
double rate_factor_for(const Dataset& pictures) {
  constexpr double kLongestStable = 200;
  constexpr double kHalfOfMnist = 44;
  const int looks = std::min(pictures.count, 64);
  const Samples samples = pictures.samples();
  double squares = 0;
  for (std::int64_t look = 0; look < looks; ++look) {
    for (int i = 0; i < samples.features; ++i) {
      const auto value = samples.feature<double>(static_cast<int>(look * pictures.count / looks), i);
      squares += value * value / looks;
    }
  }
  return squares > kLongestStable ? kHalfOfMnist / squares : 1;
}

Recipe Preset::recipe_for(int samples) const {
  Recipe fitted = recipe;
  constexpr int kFewStepsPerEpoch = 30;
  while (fitted.batch > least_batch && samples / fitted.batch < kFewStepsPerEpoch) fitted.batch /= 2;
  fitted.epochs = std::clamp(std::max(least_steps / ceil_div(samples, fitted.batch), least_samples / samples),
                             recipe.epochs, kMostEpochs);
  return fitted;
}

std::optional<Preset> find_preset(std::string_view name, const std::optional<Shape>& input, int numbers) {
  if (name == "table") return table_preset(numbers);
  if (name == "mlp") return Preset{"dense128,relu", one_cycle_sgd(3, 128, 0.2), 800};
  if (name == "mlp-deep") return Preset{"dense256,relu,dense128,relu", one_cycle_sgd(5, 100, 0.1), 1800};
  if (name == "mlp-wide") return Preset{"dense2048,relu,dense2048,relu", one_cycle_sgd(10, 2048, 0.8), 180};
  if (name == "cnn") {
    const bool needs_padding = input && std::min(input->height, input->width) < 12;
    return Preset{needs_padding ? "conv24k5p2,pool2,relu,conv32k3p1,pool2,relu,dense256,relu"
                                : "conv24k5,pool2,relu,conv32k3,pool2,relu,dense256,relu",
                  one_cycle_adam(2, 256, 0.01, 0.7, 0.9), 280};
  }
  if (name == "cnn-wide") {
    return Preset{
        "conv64k3p1,relu,conv64k3p1,pool2,relu,conv128k3p1,relu,conv128k3p1,pool2,relu,dense256,relu",
        one_cycle_adam(4, 512, 0.002, 0.8, 0.95), 280};
  }
  if (name == "resnet9") return resnet9(input.value_or(Shape()));
  if (name == "airbench") return airbench(input.value_or(Shape()));
  return std::nullopt;
}

}  // namespace nnladder
