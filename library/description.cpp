// A network's layers and preprocessing, for programs that rebuild it elsewhere.
#include "common/model/batch_norm.hpp"
#include "library/contents.hpp"

namespace nnladder {

std::vector<LayerDescription> Network::layers() const {
  const TrainedNetwork& network = *contents().network;
  const std::size_t first_flat = network.model.first_flat_layer();
  std::vector<LayerDescription> described;
  for (const Layer& layer : network.model.layers) {
    const std::string word = describe(layer);
    described.push_back({word.substr(0, word.find_first_of("-0123456789")), sides_of(layer.in),
                         sides_of(layer.out), layer.kernel, layer.stride, layer.padding});
    LayerDescription& one = described.back();
    one.dropout = layer.dropout;
    one.first_layer = std::max(layer.skip, 0);
    one.is_flat = described.size() > first_flat;
    if (!layer.has_parameters()) continue;
    const int channels = layer.out.channels;
    const double* weights = network.parameters.data() + layer.weights;
    const double* biases = network.parameters.data() + layer.biases;
    one.weights.assign(weights, biases);
    if (layer.has_biases) one.biases.assign(biases, biases + channels);
    if (layer.kind != LayerKind::kBatchNorm) continue;
    const NormParameters<const double> norm(weights, channels);
    one.running_means.assign(norm.running_means, norm.running_means + channels);
    one.running_variances.assign(norm.running_variances, norm.running_variances + channels);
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
    steps.columns.push_back({column.name, schema.place_among_features(column), column.is_text,
                             column.categories, column.flags_gaps, column.is_date, column.calendar[0],
                             column.calendar[1], column.calendar[2]});
  }
  return steps;
}

}  // namespace nnladder
