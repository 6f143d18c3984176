#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "app/commands.hpp"
#include "app/output.hpp"

namespace nnladder {
namespace {

std::vector<std::string_view> names_in(const std::vector<Precision>& precisions) {
  std::vector<std::string_view> names(precisions.size());
  std::ranges::transform(precisions, names.begin(), name_of<Precision>);
  return names;
}

}  // namespace

void stages_command(const Options& options, const Stages& stages) {
  Json rows = Json::array();
  std::set<std::string> reasons;
  if (!options.json) fmt::print("{:<15}{:<16}{}\n", "stage", "runs here", "idea");
  for (const Stage& stage : stages) {
    const std::vector<Precision> here = stage.precisions_here(options.config.placement.device);
    const std::string reason =
        here.empty() ? stage.obstacle(stage.precisions.back(), options.config.placement.device) : "";
    if (here.empty()) reasons.insert(reason);
    rows.push_back({{"stage", stage.name},
                    {"idea", stage.idea},
                    {"precisions", names_in(here.empty() ? stage.precisions : here)},
                    {"runs_here", !here.empty()},
                    {"reason", here.empty() ? Json(reason) : Json()}});
    if (!options.json) {
      fmt::print("{:<15}{:<16}{}\n", stage.name,
                 here.empty() ? "no" : fmt::format("{}", fmt::join(names_in(here), " ")), stage.idea);
    }
  }
  if (options.json) return print_json({{"stages", rows}});
  for (const std::string& reason : reasons) fmt::print("\nNot here: {}\n", reason);
}

}  // namespace nnladder
