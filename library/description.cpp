// A network's layers and preprocessing, for programs that rebuild it elsewhere.
#include "library/contents.hpp"
#include "library/inputs.hpp"

namespace nnladder {

std::vector<LayerDescription> Network::layers() const {
  const TrainedNetwork& network = *contents().network;
  const std::vector<std::string> words = split(network.model.text(), ',');
  std::vector<LayerDescription> described;
  for (const Layer& layer : network.model.layers) {
    const std::string& word = words[described.size()];
    described.push_back({word.substr(0, word.find_first_of("0123456789")), sides_of(layer.in),
                         sides_of(layer.out), layer.kernel, layer.stride, layer.padding});
    if (!layer.has_parameters()) continue;
    const double* biases = &network.parameters[layer.biases];
    described.back().weights.assign(&network.parameters[layer.weights], biases);
    described.back().biases.assign(biases, biases + layer.out.channels);
  }
  return described;
}

Preprocessing Network::preprocessing() const {
  const Schema& schema = contents().network->schema;
  Preprocessing steps{{},
                      schema.bytes ? 255.0 : 1.0,
                      schema.features.means,
                      schema.features.deviations,
                      schema.targets.means,
                      schema.targets.deviations};
  for (const InputColumn& column : schema.columns) {
    steps.columns.push_back({column.name, place_among_features(column, schema), column.is_text,
                             column.categories, column.flags_gaps});
  }
  return steps;
}

}  // namespace nnladder
