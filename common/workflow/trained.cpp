#include "common/workflow/trained.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/data/fit_schema.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/workflow/checkpoint.hpp"
#include "common/workflow/model_choice.hpp"

namespace nnladder {

Schema with_own_scaling(Schema saved, const std::vector<double>& normalize, const std::string& file) {
  if (normalize.empty()) return saved;
  for (const bool as_bytes : {false, true}) {  // the run's own setting may be repeated
    Schema asked = saved;
    asked.bytes = saved.bytes || as_bytes;
    normalize_as(asked, normalize);
    if (asked.features == saved.features) return saved;
  }
  throw InputError(file + ": holds the scaling that it was trained with; leave out " + setting("normalize"));
}

bool Answer::is_finite() const {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

TrainedNetwork TrainedNetwork::from(const WeightsFile& file, const std::string& layers,
                                    const Dataset& example, const std::vector<double>& normalize) {
  const auto outputs = static_cast<std::size_t>(file.outputs());
  Schema schema = file.schema().value_or(Schema());
  if (file.schema()) {
    schema = with_own_scaling(std::move(schema), normalize, file.name());
  } else {
    schema = schema_of(example);
    if (needs_pictures(layers) && schema.shape.is_vector())
      schema.shape = square_of(schema.shape.size()).value_or(schema.shape);
    if (!normalize.empty()) normalize_as(schema, normalize);
    if (example.target_width == 0 && schema.classes.size() != outputs) {
      schema.classes.clear();
      for (std::size_t i = 0; i < outputs && outputs > 1; ++i) schema.classes.push_back(std::to_string(i));
    }
  }
  TrainedNetwork network{std::move(schema), {}};
  const std::size_t described = std::max(network.schema.classes.size(), network.schema.targets.means.size());
  for (const auto& [own, share] : file.members()) {
    if (share == 0) continue;
    Model model =
        model_for(network.members.empty() ? layers : "", &own, network.schema, static_cast<int>(outputs));
    std::vector<double> parameters =
        file.is_ensemble() ? best_parameters_of(own, model) : own.parameters(model);
    require_outputs(own, model,
                    network.members.empty() ? static_cast<int>(described) : network.model().outputs());
    network.fp64 = network.fp64 || std::ranges::any_of(parameters, [](double value) {
                     return value != static_cast<float>(value);
                   });
    network.members.push_back({std::move(model), std::move(parameters), share});
  }
  return network;
}

Safetensors TrainedNetwork::contents() const {
  std::vector<MemberFile> files;
  files.reserve(members.size());
  for (const TrainedMember& member : members)
    files.push_back({weights_contents(member.model, schema, member.parameters), member.share});
  return files.size() == 1 ? std::move(files.front().contents) : joined(std::move(files));
}

Answer TrainedNetwork::answer(const double* logits) const {
  const int outputs = model().outputs();
  Answer answer{"", 0, {logits, logits + outputs}};
  if (has_classes()) {
    const int best = index_of_largest(logits, outputs);
    answer.label = schema.classes[best];
    answer.probability =
        model().ends_in_softmax() ? logits[best] : std::exp(logits[best] - log_sum_exp(logits, outputs));
  }
  for (std::size_t i = 0; i < schema.targets.means.size(); ++i)
    answer.values[i] = logits[i] * schema.targets.deviations[i] + schema.targets.means[i];
  return answer;
}

std::vector<double> TrainedNetwork::probabilities(const double* logits) const {
  std::vector<double> values(logits, logits + model().outputs());
  if (model().ends_in_softmax()) return values;
  const double total = log_sum_exp(logits, model().outputs());
  for (double& value : values) value = std::exp(value - total);
  return values;
}

}  // namespace nnladder
