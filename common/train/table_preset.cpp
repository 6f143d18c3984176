#include "common/train/table_preset.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace nnladder {

std::string TableSetting::hidden_layers(int numbers) const {
  constexpr int kMostBins = 2048;  // of all columns. A wide table has enough inputs to overfit as it is.
  std::string layers = numbers > 0 ? fmt::format(",bins{}", std::clamp(kMostBins / numbers, 1, bins)) : "";
  for (const int width : widths)
    layers += fmt::format(",dense{},{}{}", width, activation,
                          dropout > 0 ? fmt::format(",dropout{}", dropout) : "");
  return layers.substr(1);
}

std::span<const TableSetting> table_settings() {
  static const std::vector<TableSetting> kSettings{
      {32, {256, 128}, 0.1},
      {1, {256, 128}, 0, 3, 2, 1, "gelu"},
      {64, {64}, 0, 3, 2, 1},
      {1, {128, 128, 128}, 0, 1, 8, 3, "gelu"},
      {8, {256, 256}, 0.1, 3, 2, 3, "gelu"},
      {128, {128, 64}, 0, 0.7, 0.2, 2},
      {2, {384, 128}, 0.3, 1, 0.2, 3, "gelu"},
      {48, {256, 128}, 0.1, 1, 2, 1},
      {4, {256, 128}, 0.3, 0.7, 2, 3},
      {8, {384, 128}, 0, 0.7, 0.5, 2, "gelu"},
  };
  return kSettings;
}

Preset table_preset(int numbers) {
  const Recipe recipe{.epochs = 4,
                      .batch = 256,
                      .rate = 0.005,
                      .optimizer = Optimizer::kAdamW,
                      .beta2 = 0.95,
                      .weight_decay = 0.15,
                      .schedule = Schedule::kOneCycle};
  return {.hidden_layers = table_settings().front().hidden_layers(numbers),
          .recipe = recipe,
          .least_steps = 3000,
          .least_batch = 64,
          .members = 5};
}

}  // namespace nnladder
