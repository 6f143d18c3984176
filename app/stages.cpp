#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/reasons.hpp"

namespace nnladder {
namespace {

std::vector<std::string_view> names_in(const std::vector<Precision>& precisions) {
  std::vector<std::string_view> names(precisions.size());
  std::ranges::transform(precisions, names.begin(), name_of<Precision>);
  return names;
}

// The precisions that a stage lacks here, though it runs.
Json gaps_of(const Stage& stage, int device, Reasons& reasons) {
  Json gaps = Json::array();
  for (const Precision precision : stage.precisions) {
    const std::string reason = stage.obstacle(precision, device);
    if (reason.empty()) continue;
    gaps.push_back({{"what", name_of(precision)}, {"reason", reason}});
    reasons.add(reason, std::string(name_of(precision)));
  }
  return gaps;
}

}  // namespace

void stages_command(const Options& options, const Stages& stages) {
  const int device = options.config.placement.device;
  Json rows = Json::array();
  Reasons reasons;
  if (!options.json) fmt::print("{:<15}{:<21}{}\n", "stage", "runs here", "idea");
  for (const Stage& stage : stages) {
    const std::vector<Precision> here = stage.precisions_here(device);
    const std::string reason = here.empty() ? stage.obstacle(stage.precisions.back(), device) : "";
    if (here.empty()) reasons.add(reason, stage.name);
    rows.push_back({{"stage", stage.name},
                    {"idea", stage.idea},
                    {"baseline", stage.baseline.empty() ? Json() : Json(stage.baseline)},
                    {"precisions", names_in(here.empty() ? stage.precisions : here)},
                    {"runs_here", !here.empty()},
                    {"reason", here.empty() ? Json(reason) : Json()},
                    {"not_here", here.empty() ? Json::array() : gaps_of(stage, device, reasons)}});
    if (!options.json) {
      fmt::print("{:<15}{:<21}{}\n", stage.name,
                 here.empty() ? "no" : fmt::format("{}", fmt::join(names_in(here), " ")), stage.idea);
    }
  }
  if (options.json) return print_json({{"stages", rows}});
  reasons.print("Not here");
}

}  // namespace nnladder
