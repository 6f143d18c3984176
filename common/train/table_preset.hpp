// The preset `table`, and the settings that `tune` tries. docs/tables.md says how they were chosen.
#pragma once

#include <span>

#include "common/train/presets.hpp"

namespace nnladder {

struct TableSetting {
  int bins;
  std::vector<int> widths;
  double dropout;
  // Factors of the recipe's own.
  double rate = 1;
  double weight_decay = 1;
  double epochs = 1;
  std::string activation = "relu";

  // For a table with that many columns of numbers. Pictures have none.
  std::string hidden_layers(int numbers) const;
};

// The preset's own comes first, and each later one is what added most to those before it.
std::span<const TableSetting> table_settings();

Preset table_preset(int numbers);

}  // namespace nnladder
