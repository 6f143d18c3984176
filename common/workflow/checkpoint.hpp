// A run that can go on: a weights file that also holds the optimizer's state and the run's place.
#pragma once

#include <string>
#include <vector>

#include "common/formats/weights_file.hpp"
#include "common/workflow/loop.hpp"

namespace nnladder {

// With `patience`: the epoch with the lowest validation loss so far.
struct BestEpoch {
  int epoch = 0;
  double loss = 0;
  std::vector<double> parameters{};
};

struct RunRecord {
  Recipe recipe;
  std::string stage;
  Precision precision = Precision::kFp32;
  int threads = 0;
  std::string data_path;
  std::string data_fingerprint;
  History epochs;  // the last may have been cut short
  std::optional<BestEpoch> best{};
};

// Changes with any sample, label or their order.
std::string fingerprint(const Dataset& data);

void save_checkpoint(const Path& path, const Model& model, const Schema& schema, const State& state,
                     const RunRecord& record);

bool holds_a_run(const Safetensors& file);

// Throws InputError if the file holds weights alone, or a setting or value that this program does not know.
RunRecord record_of(const WeightsFile& file);
State state_of(const WeightsFile& file, const Model& model);
std::optional<BestEpoch> best_epoch_of(const WeightsFile& file, const Model& model);

// Each setting that differs, as "rate 0.1, not 0.2". The number of epochs may differ.
std::vector<std::string> differences(const Recipe& recorded, const Recipe& given);

}  // namespace nnladder
