#include "common/workflow/model_choice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <set>

#include "common/data/bins.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/train/table_preset.hpp"
#include "common/workflow/checkpoint.hpp"

namespace nnladder {
namespace {

bool is_table(const Dataset& data) { return data.shape.is_vector() && data.bytes.empty(); }

}  // namespace

bool needs_pictures(const std::string& layers) {
  const std::string text = lowercase(layers);
  return std::ranges::any_of(std::array{"cnn", "resnet", "airbench", "whiten", "conv", "pool", "global"},
                             [&](const char* word) { return text.find(word) != std::string::npos; });
}

bool needs_pictures(const Config& config) {
  return needs_pictures(config.model) || config.test_views.applied_to({}).count() > 1 ||
         config.recipe.augmentation.value_or(Augmentation()).is_on();
}

std::string resolved_model(const Config& config, const Dataset& train, bool has_weights, bool has_dropout) {
  if (!config.model.empty() && lowercase(config.model) != "auto") return lowercase(config.model);
  if (has_weights) return "";
  const bool suits_table = (is_table(train) && !needs_pictures(config)) || !train.has_classes();
  return suits_table && has_dropout ? "table" : "mlp";
}

std::optional<Preset> preset_for(const std::string& layers, const Schema& schema) {
  return find_preset(lowercase(layers), schema.shape, count_numbers(schema));
}

Expander expander_for(const Schema& schema, const WeightsFile* weights, const Dataset* train) {
  if (schema.bytes || !schema.shape.is_vector()) return {};
  return [&schema, weights, train](int bins) {
    InputRules of_bins;
    if (bins > 0) of_bins = weights != nullptr ? weights->bins(schema) : fit_bins(bins, schema, *train);
    return Expansion{bins, of_bins, combined_rules(schema, of_bins), schema.stored_shape().size()};
  };
}

Model model_for(const std::string& layers, const WeightsFile* weights, const Schema& schema, int outputs,
                const Dataset* train) {
  std::string text = lowercase(layers);
  if (text.empty() || text == "auto") {
    text = weights->layers();
    if (text.empty())
      throw InputError(weights->name() + ": does not say its layers; give " + setting("model"));
  }
  const std::optional<Preset> preset = preset_for(text, schema);
  return parse_model(preset ? preset->layers(outputs) : text, schema.shape,
                     expander_for(schema, weights, train));
}

void require_outputs(const WeightsFile& file, const Model& model, int outputs) {
  if (outputs == 0 || outputs == model.outputs()) return;
  throw InputError(
      fmt::format("{}: describes {} outputs, but its model has {}", file.name(), outputs, model.outputs()));
}

int members_for(const Config& config, const Dataset& train, const WeightsFile* weights) {
  if (weights != nullptr && (weights->is_ensemble() || !config.resume.empty())) {
    const auto has_share = [](const auto& member) { return member.second > 0; };
    const Membership own =
        config.resume.empty()
            ? Membership{static_cast<int>(std::ranges::count_if(weights->members(), has_share))}
            : membership_of(*weights);
    if (config.ensemble.value_or(own.members) != own.members || (config.tune && !own.tunes)) {
      throw InputError(weights->name() + ": decides the members of a run that starts from it; leave out " +
                       setting(config.tune && !own.tunes ? "tune" : "ensemble"));
    }
    return own.members;
  }
  if (config.ensemble || config.tune) return config.ensemble.value_or(table_preset(0).members);
  // A handful of samples can neither spare a fold, nor choose an epoch by it.
  constexpr int kFewestSamples = 25;
  const std::set<std::int32_t> groups(train.groups.begin(), train.groups.end());
  const bool has_folds =
      std::min(train.count, config.limit.value_or(train.count)) >= kFewestSamples && groups.size() != 1;
  const std::optional<Preset> preset = find_preset(config.model);
  return preset && weights == nullptr && has_folds ? preset->members : 1;
}

Recipe recipe_for(const Config& config, const Dataset& train, const Schema& schema, const Model& model,
                  const WeightsFile* weights) {
  const std::optional<Preset> preset = preset_for(config.model, schema);
  Recipe base = preset ? preset->recipe_for(train.count) : Recipe();
  RecipeChanges changes = config.recipe;
  if (!config.resume.empty()) {
    base = record_of(*weights).recipe;
  } else if (config.model != "table" && (is_table(train) || !train.has_classes())) {
    // The other recipes are for classifying pictures: not the best for a table, and too bold for MSE.
    base = table_recipe(train.count);
    if (!preset && changes.momentum && !changes.optimizer) changes.optimizer = Optimizer::kSgd;
  } else if (base.optimizer == Optimizer::kSgd && model.layers.front().kind == LayerKind::kDense) {
    base.rate *= rate_factor_for(train);
  }
  if (!train.has_classes()) base.loss = Loss::kMse;
  Recipe recipe = changed(base, changes);
  if (recipe.loss == Loss::kCrossEntropy && !train.has_classes()) {
    throw InputError("cross-entropy needs classes, but the targets are real numbers; use " + setting("loss") +
                     " mse");
  }
  recipe.class_weights.of(train);  // throws now, if it is going to
  return recipe;
}

}  // namespace nnladder
