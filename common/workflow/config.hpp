// What a user asks for. What is unset is decided later, by the preset, the weights file or the data.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/data/hold_out.hpp"
#include "common/train/precision.hpp"
#include "common/train/recipe.hpp"
#include "common/workflow/recipe_options.hpp"

namespace nnladder {

constexpr int kMostThreads = 1024;

// Where it runs.
struct Placement {
  std::string stage = "auto";
  std::optional<Precision> precision{};
  int threads = 0;
  int device = 0;
};

struct RecipeChanges {
#define NNL_CHANGE(field, ...) std::optional<decltype(Recipe::field)> field{};
  NNL_RECIPE_OPTIONS(NNL_CHANGE)
#undef NNL_CHANGE
  std::optional<std::array<double, 2>> betas{};

  void add(const RecipeChanges& more);  // which win
};

// To what the weights or the preset say.
struct TestViewChanges {
  std::optional<TestViews> all{};
  std::optional<bool> flip{};  // has the last word

  TestViews applied_to(TestViews views) const;
};

struct Fold {
  int index = 0;
  int count = 2;
  const ListedSplit* listed = nullptr;  // unless it is null, these are its samples
};

struct Config {
  std::string model;       // a preset or a list of layers; empty: the file's, or else auto
  std::string weights;     // a file to start from
  std::string resume;      // a checkpoint to go on from
  std::string checkpoint;  // written after each epoch; empty: the one resumed, if any
  std::optional<int> limit;
  std::optional<double> validation;  // a number of samples, or below 1 a fraction of them
  std::optional<int> patience{};     // epochs without a lower validation loss, after which it stops
  bool needs_validation = false;     // as with `patience`, a tenth unless `validation` says otherwise
  std::optional<Fold> fold{};        // the validation samples instead
  std::vector<double> normalize{};   // see normalize_as
  TestViewChanges test_views{};
  RecipeChanges recipe;
  Placement placement;
  std::optional<int> ensemble{};  // members; 1 is a plain run
  bool tune = false;
  std::optional<double> time_limit{};  // of that search, in seconds
  int runs = 1;                        // of a sweep that this is one of, which may decide its stage

  const std::string& checkpoint_path() const { return checkpoint.empty() ? resume : checkpoint; }
};

// These throw InputError, naming the setting.
void validate(const Placement& placement);
void validate(const Recipe& recipe);
void validate(const Config& config);
Recipe changed(Recipe recipe, const RecipeChanges& changes);

}  // namespace nnladder
