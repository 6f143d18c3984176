#include "common/train/stage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "common/error.hpp"

namespace nnladder {
namespace {

// Whether data's largest magnitudes, of features and of targets, suit FP16.
class Fp16Range {
 public:
  Fp16Range() = default;
  Fp16Range(std::vector<const Dataset*> all, const Model& model)
      : all_(std::move(all)), expansion_(model.expansion) {
    std::erase(all_, nullptr);
  }

  // Why it cannot hold them at all; empty if it can.
  std::string obstacle() const {
    for (const float value : largest()) {
      if (!is_within(value, kSmallestFp16, kLargestFp16))
        return fmt::format("the data's largest value, {:g}, is outside FP16's range", value);
    }
    return "";
  }
  // Whether there is also room for the activations, which may be larger, and for the values below the
  // largest.
  bool has_room() const {
    return std::ranges::all_of(
        largest(), [](float value) { return is_within(value, 256 * kSmallestFp16, kLargestFp16 / 64); });
  }

 private:
  static bool is_within(float value, double least, double most) {
    return value == 0 || (value >= least && value <= most);
  }

  // It takes a pass over the data, so it waits until FP16 is considered.
  const std::array<float, 2>& largest() const {
    for (const Dataset* data : std::exchange(all_, {}))
      largest_ = {std::max(largest_[0], largest_feature(*data, expansion_->rules)),
                  std::max(largest_[1], largest_target(*data))};
    return largest_;
  }

  mutable std::vector<const Dataset*> all_;
  std::shared_ptr<const Expansion> expansion_;
  mutable std::array<float, 2> largest_{};
};

// What a job or a predictor asks of a stage.
struct Demand {
  int device;
  // BF16 keeps 8 bits: all of a byte, and enough of a place within a bin, but too little of a measurement or
  // a real target.
  bool is_real_valued;
  std::function<std::string(const Stage&, Precision)> limit;
  Fp16Range range{};
  std::function<bool(const Stage&, Precision)> is_slower = [](const Stage&, Precision) { return false; };

  bool is_suited_by(Precision precision) const {
    return precision == Precision::kFp16 ? range.has_room()
                                         : precision != Precision::kBf16 || !is_real_valued;
  }
};

Demand demand_of(const Job& job, std::vector<const Dataset*> also_scored = {}) {
  const auto at = [&job](Precision precision) {
    Job asked = job;
    asked.precision = precision;
    return asked;
  };
  also_scored.push_back(job.data);
  return {
      job.device, (job.data->bytes.empty() && !job.model.has_bins()) || !job.data->has_classes(),
      [at](const Stage& stage, Precision precision) { return stage.limit ? stage.limit(at(precision)) : ""; },
      Fp16Range(also_scored, job.model),
      [at](const Stage& stage, Precision precision) {
        return stage.is_slower && stage.is_slower(at(precision));
      }};
}

// Left to choose, it takes the first precision that runs and suits the data, or else the first that runs.
Choice try_stage(const Stage& stage, std::optional<Precision> wanted, const Demand& demand) {
  if (wanted && !stage.offers(*wanted)) {
    return {nullptr, *wanted, fmt::format("it has no {}", name_of(*wanted))};
  }
  Choice fallback;
  for (const Precision precision : wanted ? std::vector{*wanted} : stage.precisions) {
    std::string obstacle = stage.obstacle(precision, demand.device);
    if (obstacle.empty()) obstacle = demand.limit(stage, precision);
    if (obstacle.empty() && precision == Precision::kFp16) obstacle = demand.range.obstacle();
    if (obstacle.empty() && demand.is_suited_by(precision) && !stage.lacks_hardware(precision, demand.device))
      return {&stage, precision, ""};
    if (fallback.stage == nullptr) fallback = {obstacle.empty() ? &stage : nullptr, precision, obstacle};
  }
  return fallback;
}

// The first that runs, noting why the very first did not.
Choice best_of(const std::vector<const Stage*>& stages, std::optional<Precision> wanted,
               const Demand& demand) {
  std::string first_obstacle;
  for (const Stage* stage : stages) {
    Choice choice = try_stage(*stage, wanted, demand);
    if (choice.stage != nullptr && stages.size() > 1 && demand.is_slower(*stage, choice.precision)) continue;
    const bool may_pass = choice.stage != nullptr && !wanted && stages.size() > 1;
    if (may_pass && stage->lacks_hardware(choice.precision, demand.device)) continue;
    if (may_pass && !demand.is_suited_by(choice.precision)) {
      choice = {
          nullptr, choice.precision,
          stage->name +
              " computes in 16 bits, and this data is too fine for BF16 and too large or small for FP16"};
    }
    if (choice.stage != nullptr) return {stage, choice.precision, first_obstacle};
    if (first_obstacle.empty() && (!wanted || stage->offers(*wanted))) first_obstacle = choice.note;
  }
  return {nullptr, Precision::kFp32,
          first_obstacle.empty() ? try_stage(*stages.front(), wanted, demand).note : first_obstacle};
}

Message advice_for(std::span<const Stage> stages, std::optional<Precision> precision, const Demand& demand) {
  const std::vector<const Stage*> all = stages_named(stages, "auto");
  if (const Choice other = best_of(all, precision, demand); other.stage != nullptr)
    return "use " + setting("stage") + " " + other.stage->name;
  if (const Choice any = best_of(all, std::nullopt, demand); any.stage != nullptr) {
    return "use " + setting("stage") + " " + any.stage->name + " " + setting("precision") + " " +
           std::string(name_of(any.precision));
  }
  return "use the program nnladder, with " + setting("stage") + " v1.openmp";
}

Choice choose(std::span<const Stage> stages, std::string_view name, std::optional<Precision> precision,
              const Demand& demand) {
  Choice choice = best_of(stages_named(stages, name), precision, demand);
  if (choice.stage == nullptr) {
    throw InputError(fmt::format("stage {} cannot run this job: {}; ", name, choice.note) +
                     advice_for(stages, precision, demand));
  }
  // Whoever names a second card does not want the CPU in its place.
  if (demand.device > 0 && !choice.note.empty() && choice.stage->is_on_cpu()) throw InputError(choice.note);
  return choice;
}

std::string layer_beyond_basics(const std::string& stage, const Model& model) {
  const auto found = std::ranges::find_if_not(model.layers, &Layer::is_basic);
  return found == model.layers.end() ? "" : fmt::format("{} has no layer '{}'", stage, describe(*found));
}

}  // namespace

void limit_to_basics(Stage& stage) {
  stage.limit = [name = stage.name](const Job& job) {
    const std::string reason = layer_beyond_basics(name, job.model);
    return !reason.empty() || job.trains_plainly()
               ? reason
               : name + " has no augmentation, label smoothing, class weights, sample weights or Muon";
  };
  stage.predictor_limit = [name = stage.name](const PredictorSpec& spec) {
    return layer_beyond_basics(name, spec.model);
  };
}

bool Stage::offers(Precision precision) const {
  return std::ranges::find(precisions, precision) != precisions.end();
}

std::vector<Precision> Stage::precisions_here(int device) const {
  std::vector<Precision> result = precisions;
  std::erase_if(result, [&](Precision precision) { return !obstacle(precision, device).empty(); });
  return result;
}

Stage& stage_called(Stages& stages, std::string_view name) {
  const auto found = std::ranges::find(stages, name, &Stage::name);
  if (found == stages.end()) throw std::logic_error(fmt::format("{} is not in its version's list", name));
  return *found;
}

std::vector<const Stage*> stages_named(std::span<const Stage> stages, std::string_view name) {
  std::vector<const Stage*> named;
  std::vector<std::string> names;
  for (const Stage& stage : stages) {
    names.push_back(stage.name);
    if (name == "auto" || stage.name == name || stage.name.starts_with(fmt::format("{}.", name))) {
      named.push_back(&stage);
    }
  }
  if (named.empty()) {
    throw InputError(fmt::format("unknown stage '{}'; this program has {}", name, fmt::join(names, ", ")));
  }
  std::ranges::stable_sort(named, std::greater{}, &Stage::rank);
  return named;
}

Choice try_stage(const Stage& stage, std::optional<Precision> wanted, const Job& job) {
  return try_stage(stage, wanted, demand_of(job));
}

Choice choose_stage(std::span<const Stage> stages, std::string_view name, std::optional<Precision> precision,
                    const Job& job, const std::vector<const Dataset*>& also_scored) {
  return choose(stages, name, precision, demand_of(job, also_scored));
}

Choice choose_for_many(std::span<const Stage> stages, std::string_view name, Choice alone, const Job& job,
                       int runs, int members) {
  if (runs * members < 2 || alone.stage->is_on_cpu()) return alone;
  Job placed = job;
  placed.precision = alone.precision;
  for (const Stage* stage : stages_named(stages, name)) {
    if (!stage->make_cohort) continue;
    Choice choice = try_stage(*stage, alone.precision, job);
    if (choice.stage != nullptr && stage->pays_for(placed, runs, members)) return choice;
  }
  return alone;
}

Choice choose_predictor(std::span<const Stage> stages, std::string_view name,
                        std::optional<Precision> precision, const PredictorSpec& spec, bool has_classes) {
  const Demand demand{spec.device, !spec.bytes || !has_classes, [&](const Stage& stage, Precision) {
                        return stage.predictor_limit ? stage.predictor_limit(spec) : "";
                      }};
  const auto offers_fp32 = [](const Stage* stage) { return stage->offers(Precision::kFp32); };
  if (!precision && demand.is_real_valued && std::ranges::any_of(stages_named(stages, name), offers_fp32))
    precision = Precision::kFp32;
  return choose(stages, name, precision, demand);
}

}  // namespace nnladder
