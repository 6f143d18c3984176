#include "common/workflow/roster.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "common/data/bins.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/train/table_preset.hpp"
#include "common/workflow/model_choice.hpp"

namespace nnladder {
namespace {

// With fewer folds, a member would train on too little. With more, it would choose its epoch by too little.
constexpr int kFewestFolds = 5;
constexpr int kMostFolds = 10;

// Far apart, so that ensembles with neighbouring seeds share no member's.
std::uint64_t seed_of(std::uint64_t first, std::uint64_t member) { return first + (member << 32U); }

// What the user has set stays as it is.
Recipe varied(Recipe recipe, const TableSetting& setting, const RecipeChanges& given) {
  if (!given.rate) recipe.rate *= setting.rate;
  if (!given.weight_decay) recipe.weight_decay *= setting.weight_decay;
  if (!given.epochs) recipe.epochs = static_cast<int>(std::ceil(recipe.epochs * setting.epochs));
  return recipe;
}

}  // namespace

Roster::Roster(const Plan& plan, const Config& config, const Stages& stages, std::span<const Recipe> swept)
    : each_(plan.ensemble->members) {
  plan.ensemble->file ? add_from_file(plan) : add_settings(plan, config);
  if (!swept.empty()) repeat_for(swept);
  if (members.size() > limits::kMembers) {
    throw InputError(setting("ensemble") + fmt::format(" {} makes {} members in all; the limit is {}", each_,
                                                       members.size(), limits::kMembers));
  }
  shares.resize(members.size(), 1.0 / static_cast<double>(members.size()));
  if (!plan.validation || !swept.empty())
    splits_ = list_folds(*plan.job.data, std::clamp(each_, kFewestFolds, kMostFolds), each_);
  Choice choice;
  for (std::size_t i = 0; i < members.size(); ++i) {
    Member& member = members[i];
    if (!splits_.empty()) member.split = &splits_[i % each_];
    if (!plan.resumed)
      member.job.recipe.seed = seed_of(member.job.recipe.seed, swept.empty() ? i : i % each_);
    // The plan's stage may not take every setting's layers.
    if (i % each_ == 0 || plan.ensemble->file)
      choice = try_stage(*plan.stage, plan.job.precision, member.job);
    if (choice.stage == nullptr)
      choice = choose_stage(stages, config.placement.stage, config.placement.precision, member.job);
    member.stage = choice.stage;
    member.job.precision = choice.precision;
  }
}

void Roster::repeat_for(std::span<const Recipe> recipes) {
  const std::vector<Member> ensemble = std::exchange(members, {});
  for (const Recipe& recipe : recipes) {
    for (const Member& member : ensemble) members.emplace_back(member).job.recipe = recipe;
  }
}

void Roster::add_from_file(const Plan& plan) {
  for (const auto& [file, share] : plan.ensemble->file->members()) {
    if (!plan.resumed && share == 0) continue;
    Member& member = members.emplace_back(Member{plan.job});
    Job& job = member.job;
    job.model = model_for("", &file, plan.schema, job.data->outputs());
    require_outputs(file, job.model, job.data->outputs());
    if (!plan.resumed) {
      member.state.parameters = best_parameters_of(file, job.model);
      shares.push_back(share);
      continue;
    }
    RunRecord record = record_of(file);
    job.recipe = record.recipe;
    if (!plan.ensemble->tunes) job.recipe.epochs = plan.job.recipe.epochs;
    require_epochs_left(file, record, job.recipe);
    member.epochs = std::move(record.epochs);
    member.best = best_epoch_of(file, job.model);
    member.is_closed = membership_of(file).is_closed;
    if (member.is_closed && !member.best) member.state.parameters = file.parameters(job.model);
    if (!member.is_closed && !member.epochs.empty()) member.state = state_of(file, job.model);
    if (member.epochs.empty() && file.has_parameters()) member.state.parameters = file.parameters(job.model);
  }
  if (members.size() % each_ != 0)
    throw InputError(plan.ensemble->file->name() + ": its metadata is damaged");
}

void Roster::add_settings(const Plan& plan, const Config& config) {
  std::map<int, Expansion> fitted{{plan.job.model.expansion->bins, *plan.job.model.expansion}};
  const Expander fit = expander_for(plan.schema, nullptr, plan.job.data);
  const Expander fit_once = [&](int bins) {
    return fitted.contains(bins) ? fitted[bins] : fitted[bins] = fit(bins);
  };
  for (const TableSetting& setting : plan.ensemble->tunes ? table_settings() : table_settings().first(1)) {
    Member member{plan.job};
    Job& job = member.job;
    job.recipe = varied(job.recipe, setting, config.recipe);
    if (plan.ensemble->varies_layers && !members.empty()) {
      const Preset preset{setting.hidden_layers(count_numbers(plan.schema)), {}};
      job.model = parse_model(preset.layers(job.data->outputs()), plan.schema.shape, fit ? fit_once : fit);
    }
    if (plan.is_warm) member.state = plan.start;
    const auto is_the_same = [&](const Member& other) {
      return other.job.recipe == job.recipe && other.job.model.text() == job.model.text();
    };
    if (std::ranges::none_of(members, is_the_same)) members.insert(members.end(), each_, member);
  }
}

}  // namespace nnladder
