// Training an ensemble as one model. Under `tune`, each setting has such members, and the best are mixed.
#pragma once

#include "common/workflow/roster.hpp"
#include "common/workflow/training.hpp"

namespace nnladder {

class Ensemble final : public Training {
 public:
  Ensemble(const Plan& plan, const Config& config, const Stages& stages, Note note);

  std::string stage() const override { return leader().stage->name; }
  Precision precision() const override { return leader().job.precision; }
  std::string device() const override { return leader().device; }
  const History& history() const override { return history_; }
  double seconds() const override { return seconds_; }
  std::optional<int> best_epoch() const override;
  std::optional<EnsembleReport> ensemble() const override { return report_; }

  Ending run(const TrainingCallbacks& callbacks) override;

  void write_checkpoint(const Path& path) override;
  Assessment assess(const Dataset& data) override;
  TrainedNetwork network() const override;

 private:
  using Members = std::vector<const Member*>;

  bool tunes() const { return plan_.ensemble->tunes; }
  const Member& leader() const;  // the first of those with the largest share
  Members members_of(int part) const;
  void tell_news(const TrainingCallbacks& callbacks);
  void share_among_begun();
  void mix_settings();
  void conclude(const TrainingCallbacks& callbacks);

  const Plan& plan_;
  Config config_;
  const Stages& stages_;
  Note note_;
  Roster roster_;
  std::vector<double> shares_;  // of each member, as things stand
  EnsembleReport report_;
  std::vector<bool> is_told_;  // each part
  History history_;
  double seconds_ = 0;
  std::string fingerprint_;
  WritePacer pacer_;
  std::size_t written_epochs_ = 0;  // of all members
};

}  // namespace nnladder
