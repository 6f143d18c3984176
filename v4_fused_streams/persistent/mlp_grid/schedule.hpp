#pragma once

#include "v4_fused_streams/persistent/mlp_grid/plan.hpp"

namespace nnladder::v4::grid {

// Of all that a schedule chooses, only split-K changes the order of a sum.
enum class Splits : std::uint8_t { kChoose, kKeep };

// Chooses each phase's bundle, split-K and blocks, and estimates the step's time.
void schedule(Plan& plan, int sm_count, Splits splits);

}  // namespace nnladder::v4::grid
