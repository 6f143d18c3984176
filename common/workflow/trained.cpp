#include "common/workflow/trained.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/text.hpp"
#include "common/train/recipe.hpp"

namespace nnladder {

Model model_for(const std::string& layers, const WeightsFile* weights, const Shape& input, int outputs) {
  std::string text = layers.empty() ? "mlp" : lowercase(layers);
  if (layers.empty() && weights != nullptr) {
    text = weights->layers();
    if (text.empty())
      throw InputError(weights->name() + ": does not say its layers; give " + setting("model"));
  }
  const std::optional<Preset> preset = find_preset(text);
  return parse_model(preset ? preset->layers(outputs) : text, input);
}

TrainedNetwork TrainedNetwork::from(const WeightsFile& file, const std::string& layers,
                                    const Dataset& example) {
  const auto outputs = static_cast<std::size_t>(file.outputs());
  Schema schema = file.schema().value_or(Schema());
  if (!file.schema()) {
    schema = schema_of(example, false);
    if (example.target_width == 0 && schema.classes.size() != outputs) {
      schema.classes.clear();
      for (std::size_t i = 0; i < outputs && outputs > 1; ++i) schema.classes.push_back(std::to_string(i));
    }
  }
  Model model = model_for(layers, &file, schema.shape, static_cast<int>(outputs));
  std::vector<double> parameters = file.parameters(model);
  const std::size_t described = std::max(schema.classes.size(), schema.targets.means.size());
  if (described != 0 && described != static_cast<std::size_t>(model.outputs())) {
    throw InputError(fmt::format("{}: describes {} outputs, but its model has {}", file.name(), described,
                                 model.outputs()));
  }
  const bool fp64 =
      std::ranges::any_of(parameters, [](double value) { return value != static_cast<float>(value); });
  return {std::move(model), std::move(schema), std::move(parameters), fp64};
}

void TrainedNetwork::save(const Path& path) const {
  save_contents(path, weights_contents(model, schema, parameters), fp64);
}

Answer TrainedNetwork::answer(const double* logits) const {
  const int outputs = model.outputs();
  Answer answer{"", 0, {logits, logits + outputs}};
  if (has_classes()) {
    const int best = index_of_largest(logits, outputs);
    answer.label = schema.classes[best];
    answer.probability =
        ends_in_softmax() ? logits[best] : std::exp(logits[best] - log_sum_exp(logits, outputs));
  }
  for (std::size_t i = 0; i < schema.targets.means.size(); ++i)
    answer.values[i] = logits[i] * schema.targets.deviations[i] + schema.targets.means[i];
  return answer;
}

}  // namespace nnladder
