// One small run leaves most of a GPU idle, so a sweep trains as many at once as the stage says will fit, each
// from its own host thread into its own stream.
#pragma once

#include <span>

#include "common/workflow/plan.hpp"

namespace nnladder {

// Every combination, with every seed. An empty list stands for the plan's own value.
struct SweepGrid {
  std::vector<double> rates;
  std::vector<double> momenta;
  std::vector<double> weight_decays;
  int seeds = 1;  // counting up from the plan's
  int most_at_once = 1024;
};

class Sweep {
 public:
  struct Run {
    Recipe recipe;
    Metrics validation{};
    std::optional<Message> divergence{};
  };

  // One combination's runs over the seeds. The score is accuracy, or for real-valued targets the loss.
  struct Setting {
    std::span<const Run> runs;
    int diverged = 0;
    double mean = 0;
    double spread = 0;
  };

  // The plan must have validation data, and outlive this. With `same_start`, all runs begin from its weights.
  Sweep(const Plan& plan, const SweepGrid& grid, bool same_start);

  std::size_t size() const { return runs_.size(); }
  int at_once() const { return static_cast<int>(engines_.size()); }
  Engine& engine() const { return *engines_.front(); }

  // `progress` is told how many runs are done, from any thread but never from two at once.
  void run(const std::function<void(int)>& progress);

  // Best first. A setting on which some seed diverged ranks below all on which none did.
  std::vector<Setting> ranked() const;

  // Leaves the setting's best seed in engine(). Training it again gives the same bits, so no run's weights
  // had to be kept meanwhile.
  const Run& retrain_best(const Setting& setting);

 private:
  double score(const Run& run) const;
  bool beats(double a, double b) const;
  void train(std::unique_ptr<Engine>& engine, const Recipe& recipe) const;
  Setting summarize(std::size_t first) const;

  const Plan& plan_;
  SweepGrid grid_;
  bool same_start_;
  std::vector<Run> runs_;
  Engine::Maker make_;
  // Kept to the end: freeing GPU memory waits for the whole card, and holds up the runs that remain.
  std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace nnladder
