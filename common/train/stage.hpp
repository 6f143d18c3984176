#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/train/cohort.hpp"
#include "common/train/engine.hpp"
#include "common/train/mixing.hpp"
#include "common/train/names.hpp"
#include "common/train/wave.hpp"

namespace nnladder {

// Engines that train at the same time, each from its own host thread, and share one copy of the data. Their
// jobs may differ in the recipe's seed, rate, momentum and weight decay. Each gives the bits that it would
// alone.
struct SideBySide {
  int at_once = 1;
  Engine::Maker make;
  // If set, the faster way: waves of up to `at_once` runs, all driven by one thread.
  std::function<std::unique_ptr<Wave>()> make_wave = nullptr;
  // With waves: the upload, which may run while another thread makes and loads the first.
  std::function<void()> send_data = nullptr;
};

struct Stage {
  std::string name;
  std::string idea;
  std::vector<Precision> precisions;  // the default first
  int rank = 0;                       // `auto`, `v3` and the like take the highest that can run
  std::string baseline{};             // the stage that it changes, and is measured against
  Engine::Maker make = nullptr;
  std::function<std::unique_ptr<Predictor>(const PredictorSpec&, const std::vector<double>& parameters)>
      make_predictor = nullptr;
  // Why this machine cannot run the stage at a precision, on a GPU; empty if it can. For a GPU stage the
  // first call creates the CUDA context.
  std::function<std::string(Precision, int device)> obstacle = [](Precision, int) { return std::string(); };
  // Why a job is outside the stage's range; empty if it is inside.
  std::function<std::string(const Job&)> limit = nullptr;
  std::function<std::string(const PredictorSpec&)> predictor_limit = nullptr;
  // Whether the stage below would be faster at a job that is inside the range. Only a name for several
  // stages, such as `auto`, asks.
  std::function<bool(const Job&)> is_slower = nullptr;
  // For that many runs like the job, of which no more than `most_at_once` may train together.
  std::function<SideBySide(const Job&, int runs, int most_at_once)> side_by_side = nullptr;
  // Whether a precision that runs here lacks the hardware that makes it fast. It is then taken only by name.
  std::function<bool(Precision, int device)> lacks_hardware = [](Precision, int) { return false; };
  bool by_sample = false;  // whether it works through a batch one sample at a time
  // Of a stage that is meant for many runs at once: whether that many like the job, each with that many
  // members, are faster here than elsewhere.
  std::function<std::unique_ptr<Cohort>(std::span<const Cohort::Run>)> make_cohort = nullptr;
  std::function<bool(const Job&, int runs, int members)> pays_for = nullptr;
  // A predictor that takes all of an ensemble's members in one pass, or null if it cannot take these.
  std::function<std::unique_ptr<Predictor>(const PredictorSpec&, std::span<const TrainedMember>)>
      make_mixture = nullptr;

  bool is_on_cpu() const { return name.starts_with("v1."); }
  bool offers(Precision precision) const;
  std::vector<Precision> precisions_here(int device) const;
};

using Stages = std::vector<Stage>;

// For a stage that is kept short: sets its limits to the basic layers and recipes.
void limit_to_basics(Stage& stage);

// Throws std::logic_error if there is none of that name.
Stage& stage_called(Stages& stages, std::string_view name);

// The stages that `name` may mean, best first: one stage, a version's, or for "auto" all of them.
std::vector<const Stage*> stages_named(std::span<const Stage> stages, std::string_view name);

struct Choice {
  const Stage* stage = nullptr;
  Precision precision = Precision::kFp32;
  std::string note;  // why something faster was passed over
};

// The stage at the precision wanted, or else at its best one here. If it cannot run the job: no stage, and
// the reason as the note.
Choice try_stage(const Stage& stage, std::optional<Precision> wanted, const Job& job);

// Throws InputError with the reason and the stage to use instead. The precision must also suit the data that
// the engine's predictor will score; null entries are ignored.
Choice choose_stage(std::span<const Stage> stages, std::string_view name, std::optional<Precision> precision,
                    const Job& job, const std::vector<const Dataset*>& also_scored = {});

// For that many runs at once: a stage with a cohort, if `name` allows one and it pays, and otherwise `alone`.
Choice choose_for_many(std::span<const Stage> stages, std::string_view name, Choice alone, const Job& job,
                       int runs, int members);

// Like choose_stage. Left to choose, it takes 16 bits only to classify bytes, and otherwise FP32 where the
// stage has it.
Choice choose_predictor(std::span<const Stage> stages, std::string_view name,
                        std::optional<Precision> precision, const PredictorSpec& spec, bool has_classes);

}  // namespace nnladder
