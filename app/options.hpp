// The flags as given. What is absent is decided later, by the preset, the weights file or the data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/formats/load.hpp"
#include "common/train/job.hpp"

namespace nnladder {

struct Options {
  DataRequest data;
  std::optional<int> limit;
  std::optional<int> validation;
  bool needs_validation = false;    // sweep
  std::vector<std::string> inputs;  // predict
  bool raw = false;

  std::string model;
  std::string weights;
  std::string save;
  std::string checkpoint;
  std::string resume;

  std::string stage = "auto";
  std::optional<Precision> precision;
  int threads = 0;
  int device = 0;

  std::optional<int> epochs;
  std::optional<int> batch;
  std::vector<double> rates;  // like momenta and weight_decays: one value, or a sweep's list
  std::optional<Optimizer> optimizer;
  std::vector<double> momenta;
  std::vector<double> betas;
  std::vector<double> weight_decays;
  std::optional<Schedule> schedule;
  std::optional<Loss> loss;
  std::optional<Initialization> initialization;
  std::optional<std::uint64_t> seed;
  bool no_shuffle = false;

  bool json = false;
  double seconds = 2.5;  // compare: each stage's budget
  int seeds = 1;         // sweep
  int at_once = 1024;
  std::optional<int> steps;  // profile
  std::string trace;
};

}  // namespace nnladder
