// Carrying out a plan: one run, or an ensemble's many.
#pragma once

#include "common/workflow/assessment.hpp"
#include "common/workflow/plan.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {

// A member, or under `tune` a setting with its members.
struct EnsemblePart {
  int index = 0;
  int count = 0;  // of all parts
  std::string model;
  Recipe recipe;
  std::optional<Metrics> held_out{};  // unset if it diverged, or did not finish
  std::optional<int> best_epoch{};    // of a member
  bool diverged = false;
  double share = 0;  // known at the end
};

struct EnsembleReport {
  std::vector<EnsemblePart> parts;
  int members = 0;  // that have a share
  // Of each row by the members that were not trained on it. Unset if the run was stopped.
  std::optional<Assessment> out_of_fold{};
};

struct TrainingCallbacks : Callbacks {
  std::function<void(const EnsemblePart&)> end_part{};
};

class Training {
 public:
  // The plan and the stages must outlive it. Throws InputError if the checkpoint cannot be written.
  static std::unique_ptr<Training> of(const Plan& plan, const Config& config, const Stages& stages,
                                      const Note& note);

  Training() = default;
  virtual ~Training() = default;
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;

  // These are the plan's, unless FP16 has overflowed.
  virtual std::string stage() const = 0;
  virtual Precision precision() const = 0;
  virtual std::string device() const = 0;  // an ensemble's is known once it has run

  // With the epochs before a resumption. An ensemble's are of all its members together.
  virtual const History& history() const = 0;
  virtual double seconds() const = 0;
  virtual std::optional<int> best_epoch() const = 0;  // of an ensemble, the latest that a member kept
  virtual std::optional<EnsembleReport> ensemble() const { return std::nullopt; }

  // Writes the checkpoint after each epoch, and when it is stopped. With patience, a run that finishes is
  // left with its best epoch's weights. Throws Divergence if it ends far worse than it began.
  virtual Ending run(const TrainingCallbacks& callbacks) = 0;

  virtual void write_checkpoint(const Path& path) = 0;
  virtual Assessment assess(const Dataset& data) = 0;
  virtual TrainedNetwork network() const = 0;
};

}  // namespace nnladder
