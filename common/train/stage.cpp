#include "common/train/stage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.hpp"

namespace nnladder {
namespace {

// What a job or a predictor asks of a stage.
struct Demand {
  int device;
  bool needs_fine_precision;  // BF16 keeps 8 bits: all of a byte, but too little of a measurement or a real
                              // target
  std::function<std::string(const Stage&)> limit;
};

Demand demand_of(const Job& job) {
  return {job.device, job.data->bytes.empty() || !job.data->has_classes(),
          [&job](const Stage& stage) { return stage.limit ? stage.limit(job) : ""; }};
}

Choice try_stage(const Stage& stage, std::optional<Precision> wanted, const Demand& demand) {
  if (wanted && !stage.offers(*wanted)) {
    return {nullptr, *wanted, fmt::format("it has no {}", name_of(*wanted))};
  }
  std::vector<Precision> candidates = wanted ? std::vector{*wanted} : stage.precisions;
  if (candidates.size() > 1 && demand.needs_fine_precision) std::erase(candidates, Precision::kBf16);
  std::string obstacle;
  for (const Precision precision : candidates) {
    obstacle = stage.obstacle(precision, demand.device);
    if (obstacle.empty()) obstacle = demand.limit(stage);
    if (obstacle.empty()) return {&stage, precision, ""};
  }
  return {nullptr, candidates.front(), obstacle};
}

// The first that runs, noting why the very first did not.
Choice best_of(const std::vector<const Stage*>& stages, std::optional<Precision> wanted,
               const Demand& demand) {
  std::string first_obstacle;
  for (const Stage* stage : stages) {
    Choice choice = try_stage(*stage, wanted, demand);
    if (choice.stage != nullptr && choice.precision == Precision::kBf16 && !wanted && stages.size() > 1 &&
        demand.needs_fine_precision) {
      choice = {nullptr, choice.precision,
                stage->name + " computes in BF16, which is coarse for real-valued data"};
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
  if (demand.device > 0 && !choice.note.empty() && choice.stage->name.starts_with("v1."))
    throw InputError(choice.note);
  return choice;
}

}  // namespace

bool Stage::offers(Precision precision) const {
  return std::ranges::find(precisions, precision) != precisions.end();
}

std::vector<Precision> Stage::precisions_here(int device) const {
  std::vector<Precision> result = precisions;
  std::erase_if(result, [&](Precision precision) { return !obstacle(precision, device).empty(); });
  return result;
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
                    const Job& job) {
  return choose(stages, name, precision, demand_of(job));
}

Choice choose_predictor(std::span<const Stage> stages, std::string_view name,
                        std::optional<Precision> precision, const PredictorSpec& spec, bool has_classes) {
  const Demand demand{spec.device, !spec.bytes || !has_classes, [&](const Stage& stage) {
                        return stage.predictor_limit ? stage.predictor_limit(spec) : "";
                      }};
  const auto offers_fp32 = [](const Stage* stage) { return stage->offers(Precision::kFp32); };
  if (!precision && demand.needs_fine_precision &&
      std::ranges::any_of(stages_named(stages, name), offers_fp32))
    precision = Precision::kFp32;
  return choose(stages, name, precision, demand);
}

}  // namespace nnladder
