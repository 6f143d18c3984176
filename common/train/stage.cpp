#include "common/train/stage.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/error.hpp"

namespace nnladder {
namespace {

// BF16 keeps 8 bits: all of a byte, but too little of a measurement or a real-valued target.
bool needs_fine_precision(const Job& job) { return job.data->bytes.empty() || !job.data->has_classes(); }

// The first that runs, noting why the very first did not.
Choice best_of(const std::vector<const Stage*>& stages, std::optional<Precision> wanted, const Job& job) {
  std::string first_obstacle;
  for (const Stage* stage : stages) {
    Choice choice = try_stage(*stage, wanted, job);
    if (choice.stage != nullptr && choice.precision == Precision::kBf16 && !wanted && stages.size() > 1 &&
        needs_fine_precision(job)) {
      choice = {nullptr, choice.precision,
                stage->name + " computes in BF16, which is coarse for real-valued data"};
    }
    if (choice.stage != nullptr) return {stage, choice.precision, first_obstacle};
    if (first_obstacle.empty() && (!wanted || stage->offers(*wanted))) first_obstacle = choice.note;
  }
  return {nullptr, Precision::kFp32,
          first_obstacle.empty() ? try_stage(*stages.front(), wanted, job).note : first_obstacle};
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

std::string_view name_of(Precision precision) {
  constexpr std::array kNames = {"fp64", "fp32", "tf32", "bf16"};
  return kNames.at(static_cast<std::size_t>(precision));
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
  if (wanted && !stage.offers(*wanted)) {
    return {nullptr, *wanted, fmt::format("it has no {}", name_of(*wanted))};
  }
  std::vector<Precision> candidates = wanted ? std::vector{*wanted} : stage.precisions;
  if (candidates.size() > 1 && needs_fine_precision(job)) std::erase(candidates, Precision::kBf16);
  std::string obstacle;
  for (const Precision precision : candidates) {
    obstacle = stage.obstacle(precision, job.device);
    if (obstacle.empty() && stage.limit) obstacle = stage.limit(job);
    if (obstacle.empty()) return {&stage, precision, ""};
  }
  return {nullptr, candidates.front(), obstacle};
}

Choice choose_stage(std::span<const Stage> stages, std::string_view name, std::optional<Precision> precision,
                    const Job& job) {
  Choice choice = best_of(stages_named(stages, name), precision, job);
  if (choice.stage != nullptr) return choice;

  const std::vector<const Stage*> all = stages_named(stages, "auto");
  std::string advice;
  if (const Choice other = best_of(all, precision, job); other.stage != nullptr) {
    advice = fmt::format("; use --stage {}", other.stage->name);
  } else if (const Choice any = best_of(all, std::nullopt, job); any.stage != nullptr) {
    advice = fmt::format("; use --stage {} --precision {}", any.stage->name, name_of(any.precision));
  } else {
    advice = "; use `nnladder train --stage v1.openmp`";
  }
  throw InputError(fmt::format("stage {} cannot run this job: {}{}", name, choice.note, advice));
}

}  // namespace nnladder
