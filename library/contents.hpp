// What stands behind the public header's classes, and the conversions that its files share.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <mutex>

#include "common/error.hpp"
#include "common/text.hpp"
#include "common/workflow/plan.hpp"
#include "common/workflow/scorer.hpp"
#include "nnladder/nnladder.hpp"

namespace nnladder {

constexpr const char* kInMemory = "data in memory";  // its name in a checkpoint

struct Data::Contents : SplitData {
  DataRequest files{"", ""};        // no paths for data from memory
  std::vector<Column> originals{};  // see Decisions
  bool has_other_test = false;      // than the files'

  SharedDataset train_as_given() const;
  SplitData for_model(const Schema& model, bool resumes) const;
  SplitData for_run(const Config& config) const;  // which may start from a model
};

struct Network::Predictor::Contents : Scorer {
  using Scorer::Scorer;
};

struct Network::Contents {
  Contents(TrainedNetwork trained, TrainingReport of_training)
      : network(std::make_shared<TrainedNetwork>(std::move(trained))), report(std::move(of_training)) {}

  std::shared_ptr<const TrainedNetwork> network;
  TrainingReport report;
  mutable std::mutex mutex;  // for making `kept`
  mutable std::optional<Predictor> kept;
};

// A handle is empty if it was default-constructed or moved from.
template <class Contents>
const Contents& require_contents(const std::shared_ptr<const Contents>& contents, const char* complaint) {
  if (!contents) throw InputError(complaint);
  return *contents;
}

// Unset if the name is empty.
template <class Enum>
std::optional<Enum> choice_named(const char* setting_name, const std::string& name) {
  const std::optional<Enum> choice = parse_name<Enum>(lowercase(name));
  if (choice || name.empty()) return choice;
  throw InputError(setting(setting_name) +
                   fmt::format(": '{}' is not one of {}", name, fmt::join(names_of(Enum{}), ", ")));
}

inline Placement placement_of(const Machine& machine) {
  return {machine.stage, choice_named<Precision>("precision", machine.precision), machine.threads,
          machine.device};
}

inline SampleShape sides_of(const Shape& shape) { return {shape.channels, shape.height, shape.width}; }

TestViewChanges test_views_of(const std::string& test_augment, bool test_flip);
Config config_of(const Settings& settings);
Overrides overrides_of(const Reading& reading);

inline Scores scores_of(const Metrics& metrics, bool has_classes) {
  return {metrics.loss, has_classes ? std::optional(metrics.accuracy) : std::nullopt};
}

Evaluation evaluation_of(Assessment result);

struct CountedSamples {
  Samples samples;
  int count;
};

// Throws InputError unless the features are whole samples of that shape.
CountedSamples samples_of(const Features& features, const Shape& shape);

}  // namespace nnladder
