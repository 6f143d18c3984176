// How much each class counts in the loss.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder {

struct ClassWeights {
  bool balanced = false;                                // inverse to each class's size
  std::vector<std::pair<std::string, double>> named{};  // or else these, and 1 for any other class

  bool is_on() const { return balanced || !named.empty(); }
  bool operator==(const ClassWeights&) const = default;

  // For each of the data's classes; empty unless it is on. Throws InputError if it names one that the data
  // lacks, or leaves no sample with a weight.
  std::vector<double> of(const Dataset& data) const;
};

// "none", "balanced", or a list such as "fraud=20,unsure=0.5". Throws InputError.
ClassWeights parse_class_weights(const std::string& text);
std::string describe(const ClassWeights& weights);

}  // namespace nnladder
