// The flags as given. What is absent is decided later, by the preset, the weights file or the data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/load.hpp"
#include "common/train/job.hpp"

namespace nnladder {

struct Options {
  DataRequest data;
  std::optional<int> limit;
  std::optional<int> validation;

  std::string model;
  std::string weights;
  std::string save;

  std::string stage = "auto";
  std::optional<Precision> precision;
  int threads = 0;
  int device = 0;

  std::optional<int> epochs;
  std::optional<int> batch;
  std::optional<double> rate;
  std::optional<Optimizer> optimizer;
  std::optional<double> momentum;
  std::vector<double> betas;
  std::optional<double> weight_decay;
  std::optional<Schedule> schedule;
  std::optional<Loss> loss;
  std::optional<Initialization> initialization;
  bool no_shuffle = false;

  bool json = false;
  double seconds = 2.5;  // compare: each stage's budget
};

}  // namespace nnladder
