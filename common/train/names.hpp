// The names of the choices, as flags, the library and checkpoints all spell them.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "common/train/precision.hpp"
#include "common/train/recipe.hpp"

namespace nnladder {

// In the order of the enumerators. Those of the data's choices stand beside them, in common/data.
constexpr auto names_of(Precision) {
  return std::to_array<std::string_view>({"fp64", "fp32", "tf32", "bf16", "fp16"});
}
constexpr auto names_of(Optimizer) {
  return std::to_array<std::string_view>({"sgd", "adam", "adamw", "muon"});
}
constexpr auto names_of(Schedule) {
  return std::to_array<std::string_view>({"constant", "cosine", "one-cycle", "linear"});
}
constexpr auto names_of(Loss) { return std::to_array<std::string_view>({"cross-entropy", "mse"}); }
constexpr auto names_of(Initialization) {
  return std::to_array<std::string_view>({"by-activation", "he", "xavier", "torch", "dirac"});
}

template <class Enum>
std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <class Enum>
std::optional<Enum> parse_name(std::string_view name) {
  constexpr auto kNames = names_of(Enum{});
  const auto found = std::ranges::find(kNames, name);
  return found != kNames.end() ? std::optional(static_cast<Enum>(found - kNames.begin())) : std::nullopt;
}

}  // namespace nnladder
