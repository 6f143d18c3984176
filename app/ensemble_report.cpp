#include "app/ensemble_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace nnladder {

std::string describe(const EnsemblePart& part, const Plan& plan) {
  const bool tunes = plan.ensemble->tunes;
  std::string line = fmt::format(
      "{} {}/{}  {}", tunes ? "setting" : "member", part.index + 1, part.count,
      part.held_out ? "held out " + describe(*part.held_out, plan.job.data->has_classes()) : "diverged");
  if (part.best_epoch) line += fmt::format("  at epoch {}/{}", *part.best_epoch + 1, part.recipe.epochs);
  if (tunes) {
    line += fmt::format("  {}  lr {:g}  weight decay {:g}  {} epochs", part.model, part.recipe.rate,
                        part.recipe.weight_decay, part.recipe.epochs);
  }
  return line;
}

std::vector<std::string> ensemble_as_lines(const EnsembleReport& report, const Plan& plan) {
  std::vector<std::string> shares;
  for (const EnsemblePart& part : report.parts) {
    if (part.share > 0)
      shares.push_back(fmt::format("{:.0f}% of setting {}", 100 * part.share, part.index + 1));
  }
  std::vector<std::string> lines;
  if (plan.ensemble->tunes) lines.push_back(fmt::format("mixing {}", fmt::join(shares, ", ")));
  const Assessment held = report.out_of_fold.value_or(Assessment());
  lines.push_back(fmt::format("{}  {}{}", plan.validation ? "validation" : "out of fold", describe(held),
                              held.auc ? fmt::format("  AUC {:.4f}", *held.auc) : ""));
  return lines;
}

Json ensemble_as_json(const EnsembleReport& report, const Plan& plan) {
  const bool classes = plan.job.data->has_classes();
  Json parts = Json::array();
  for (const EnsemblePart& part : report.parts) {
    parts.push_back({{"model", part.model},
                     {"lr", part.recipe.rate},
                     {"weight_decay", part.recipe.weight_decay},
                     {"epochs", part.recipe.epochs},
                     {"best_epoch", part.best_epoch ? Json(*part.best_epoch + 1) : Json()},
                     {"held_out", part.held_out ? to_json(*part.held_out, classes) : Json()},
                     {"diverged", part.diverged},
                     {"share", part.share}});
  }
  const Assessment held = report.out_of_fold.value_or(Assessment());
  Json score = to_json(held);
  score["samples"] = held.samples;
  if (classes) score["auc"] = held.auc ? Json(*held.auc) : Json();
  return {{"members", report.members}, {"out_of_fold", score}, {"parts", parts}};
}

}  // namespace nnladder
