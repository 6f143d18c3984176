// The flags as given.
#pragma once

#include <optional>
#include <string>

#include "common/formats/load.hpp"
#include "common/workflow/config.hpp"
#include "common/workflow/inputs.hpp"
#include "common/workflow/search.hpp"

namespace nnladder {

struct Options {
  DataRequest data;
  Config config;
  std::string save;
  bool json = false;

  InputRequest inputs;  // predict, and evaluate
  bool probabilities = false;
  double seconds = 2.5;      // compare: each stage's budget
  SweepGrid grid;            // sweep
  std::optional<int> steps;  // profile
  std::string trace;
};

}  // namespace nnladder
