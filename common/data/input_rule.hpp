// A table is stored with one value for each number or category, but a network may take thousands of inputs
// from such a row. A rule makes one of them, wherever a batch is gathered.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "common/portable.hpp"

namespace nnladder {

// A ramp, which is flat beyond `low` and `high`. Or without a slope, a test: it gives `high` for the value
// `zero`, and otherwise 0.
struct InputRule {
  std::int32_t source = 0;  // among a row's values
  float zero = 0;
  float slope = 1;
  float low = -std::numeric_limits<float>::max();
  float high = std::numeric_limits<float>::max();

  static InputRule test_for(std::int32_t source, int value, float result) {
    return {source, static_cast<float>(value), 0, 0, result};
  }

  NNL_HOST_DEVICE bool is_test() const { return slope == 0; }

  NNL_HOST_DEVICE float operator()(float value) const {
    const float ramp = (value - zero) * slope;
    const float floored = ramp < low ? low : ramp;
    const float tested = value == zero ? high : 0.0F;
    return is_test() ? tested : (floored > high ? high : floored);
  }
};

// One for each input. The first takes value 0, and each other the same value as the one before, or the next.
using InputRules = std::vector<InputRule>;

}  // namespace nnladder
