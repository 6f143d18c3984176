#pragma once

#include <memory>
#include <optional>

#include "common/formats/load.hpp"
#include "common/train/stage.hpp"
#include "common/workflow/checkpoint.hpp"
#include "common/workflow/config.hpp"

namespace nnladder {

// Samples as they were read or given.
struct SplitData {
  std::string name;  // for messages and checkpoints
  SharedDataset train;
  SharedDataset test;  // may be null
  Notes notes{};
  SharedDataset validation{};  // the user's own; may be null

  static SplitData load(const DataRequest& request);
};

struct EnsemblePlan {
  int members = 1;  // of each setting
  bool tunes = false;
  bool varies_layers = false;                 // as well as the recipe
  std::shared_ptr<const WeightsFile> file{};  // an ensemble that it starts from, or goes on from
};

// A job with everything that it needs. Its data conforms to `schema`.
struct Plan {
  SplitData data;  // job.data points at data.train
  SharedDataset validation;
  Schema schema;
  Job job;
  const Stage* stage = nullptr;            // one of those that it was made with
  std::vector<const Stage*> may_widen_to;  // best first; none if the user named the precision
  State start;
  bool is_warm = false;  // it starts a new run from trained weights
  std::optional<RunRecord> resumed;
  std::shared_ptr<const EnsemblePlan>
      ensemble;  // unless it is null, the job and the start are its first member's
  double load_seconds = 0;
  double device_seconds = 0;        // opening the GPU, which overlaps with loading
  bool has_own_validation = false;  // `validation` was given, and not held out

  // Of the samples that a resumed run must have again. A hold-out shows in those that are left to train on.
  std::string data_fingerprint() const;
};

using Note = std::function<void(const Message&)>;

// These tell `note` each decision that the user should hear of, such as a faster stage that was passed over.
Plan make_plan(const Config& config, SplitData data, const Stages& stages, const Note& note);
Plan load_plan(const Config& config, const DataRequest& request, const Stages& stages, const Note& note);

// What load_plan would read, for making several plans.
SplitData load_data(const Config& config, const DataRequest& request, const Stages& stages);

}  // namespace nnladder
