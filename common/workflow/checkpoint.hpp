// A run that can go on: a weights file that also holds the optimizer's state and the run's place.
#pragma once

#include <string>
#include <vector>

#include "common/formats/weights_file.hpp"
#include "common/stopwatch.hpp"
#include "common/workflow/loop.hpp"

namespace nnladder {

// With `patience`, or of an ensemble's member: the epoch with the lowest validation loss so far.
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

// What each member of an ensemble's checkpoint also records.
struct Membership {
  int members = 1;  // of each setting
  bool tunes = false;
  bool is_closed = false;  // it has finished, and its optimizer's state is not kept
};

// Changes with any sample, label, weight or their order. The data conforms to the schema.
std::string fingerprint(const Dataset& data, const Schema& schema);

Safetensors checkpoint_contents(const Model& model, const Schema& schema, const State& state,
                                const RunRecord& record);
void mark_as_member(Safetensors& checkpoint, const Membership& membership);

// A checkpoint lists every epoch, and may hold many members. This keeps writing it to a tenth of the time.
class WritePacer {
 public:
  bool is_due() const { return clock_.seconds() >= next_; }

  template <class Write>
  void write(const Write& write) {
    const double before = clock_.seconds();
    write();
    next_ = before + 10 * (clock_.seconds() - before);
  }

 private:
  Stopwatch clock_;
  double next_ = 0;
};

bool holds_a_run(const Safetensors& file);

// Throws InputError if the file holds weights alone, or a setting or value that this program does not know.
RunRecord record_of(const WeightsFile& file);
State state_of(const WeightsFile& file, const Model& model);
std::optional<BestEpoch> best_epoch_of(const WeightsFile& file, const Model& model);
Membership membership_of(const WeightsFile& file);

// Those of its best epoch, if it records one.
std::vector<double> best_parameters_of(const WeightsFile& file, const Model& model);

// Throws InputError if the run is already beyond the recipe's end.
void require_epochs_left(const WeightsFile& file, const RunRecord& record, const Recipe& recipe);

// Each setting that differs, as "rate 0.1, not 0.2". The number of epochs may differ.
std::vector<std::string> differences(const Recipe& recorded, const Recipe& given);

}  // namespace nnladder
