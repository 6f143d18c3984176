// From what the user named, the weights and the data to a model and its recipe.
#pragma once

#include "common/formats/weights_file.hpp"
#include "common/train/presets.hpp"
#include "common/workflow/config.hpp"

namespace nnladder {

// Whether the settings make sense only if a row of values is a square picture.
bool needs_pictures(const std::string& layers);
bool needs_pictures(const Config& config);

// What the model `auto` stands for, on training data as it was read. Any other stays. Empty: the file's.
std::string resolved_model(const Config& config, const Dataset& train, bool has_weights, bool has_dropout);

std::optional<Preset> preset_for(const std::string& layers, const Schema& schema);

// Bins come from the weights, or without any are fitted to `train`. All three must outlive the result.
Expander expander_for(const Schema& schema, const WeightsFile* weights, const Dataset* train);

// The model that `layers` names, or else the file. A preset ends in `outputs` units.
Model model_for(const std::string& layers, const WeightsFile* weights, const Schema& schema, int outputs,
                const Dataset* train = nullptr);

// Throws InputError unless the file's model has that many outputs. 0 allows any number.
void require_outputs(const WeightsFile& file, const Model& model, int outputs);

// How many members a run has, or under `tune` each of its settings. 1 is a plain run. `config` has its model
// resolved, here and below.
int members_for(const Config& config, const Dataset& train, const WeightsFile* weights);

Recipe recipe_for(const Config& config, const Dataset& train, const Schema& schema, const Model& model,
                  const WeightsFile* weights);

}  // namespace nnladder
