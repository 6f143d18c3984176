// A grid of settings, each trained with every seed on every fold, and ranked.
#pragma once

#include <deque>
#include <utility>

#include "common/workflow/sweep.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {

// The values of one more option.
struct GridValue {
  RecipeChanges changes;
  std::string flag{};  // these two are for showing it
  std::string text{};
};
using GridAxis = std::vector<GridValue>;

// Every combination. An empty list stands for the configuration's own value.
struct SweepGrid {
  std::vector<std::string> models;
  std::vector<int> batches;
  std::vector<Optimizer> optimizers;
  std::vector<double> rates;
  std::vector<double> momenta;
  std::vector<double> weight_decays;
  int seeds = 1;  // counting up from the configuration's
  std::optional<int> folds;
  int most_at_once = 1024;
  std::deque<GridAxis> others{};
  std::vector<ListedSplit> splits{};  // in place of `folds`
  std::optional<Metric> metric{};

  int fold_count() const { return splits.empty() ? folds.value_or(1) : static_cast<int>(splits.size()); }
};

class Search {
 public:
  struct Setting {
    Config config;                     // of a run with this setting on all the training rows
    std::vector<std::size_t> picks{};  // among the values of each of the grid's other options
    std::string model{};
    std::vector<std::pair<int, SweepRun>> runs{};  // those that ended, each with its fold
    int diverged = 0;
    double mean = 0;
    double spread = 0;

    bool all_diverged() const { return std::cmp_equal(diverged, runs.size()); }
    const Recipe& recipe() const { return runs.front().second.recipe; }
  };

  // Of the first plan, but the seconds, which are of all the training.
  struct Facts {
    std::string stage;
    Precision precision = Precision::kFp32;
    std::string device;
    int validation_samples = 0;
    int at_once = 0;
    double seconds = 0;
  };

  // With `keeps_weights`, the best run's are kept in case the search is stopped.
  Search(const Config& config, const SweepGrid& grid, bool keeps_weights);

  int size() const { return size_; }  // runs
  void run(const SplitData& data, const Stages& stages, const Note& note, const std::function<bool()>& stop,
           const std::function<void(int done)>& progress);

  Metric metric() const { return metric_; }
  const Facts& facts() const { return facts_; }
  const std::optional<TrainedNetwork>& best_network() const { return best_network_; }

  // Best first, without those that have no finished run. One on which some run diverged ranks below all on
  // which none did.
  std::vector<Setting> ranked() const;

  // The setting with its best seed. Throws Divergence if every run diverged.
  Config with_best_seed(const Setting& setting) const;

 private:
  // One group's runs on one fold.
  struct Planned {
    Plan plan;
    std::vector<Message> notes;
    std::size_t group;
    int fold;
    std::vector<SweepRun> runs{};
  };

  double merit(double score) const { return is_better_high(metric_) ? score : -score; }
  void train(std::deque<Planned> plans, const Stages& stages, const SweepControl& control);

  Config config_;
  SweepGrid grid_;
  bool keeps_weights_;
  std::vector<std::vector<Setting>> groups_;  // those of one group can share engines
  int size_ = 0;
  Metric metric_ = Metric::kLoss;
  Facts facts_;
  std::optional<TrainedNetwork> best_network_;
  double best_merit_ = 0;
};

}  // namespace nnladder
