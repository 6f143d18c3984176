// A network's layers and preprocessing, for programs that rebuild it elsewhere.
#include "common/model/batch_norm.hpp"
#include "library/contents.hpp"

namespace nnladder {

std::vector<Network> Network::members() const {
  const TrainedNetwork& network = *contents().network;
  std::vector<Network> members;
  members.reserve(network.members.size());
  for (const TrainedMember& member : network.members) {
    members.push_back(Network(std::make_shared<Contents>(
        TrainedNetwork{network.schema, {{member.model, member.parameters}}, network.fp64},
        TrainingReport())));
  }
  return members;
}

std::vector<double> Network::shares() const {
  std::vector<double> shares(contents().network->members.size());
  std::ranges::transform(contents().network->members, shares.begin(), &TrainedMember::share);
  return shares;
}

std::vector<LayerDescription> Network::layers() const {
  if (contents().network->members.size() > 1)
    throw InputError("this network is an ensemble; each of its members() has layers of its own");
  const TrainedMember& network = contents().network->members.front();
  std::vector<LayerDescription> described;
  if (network.model.has_bins()) {
    described.push_back(
        {"bins", sides_of(contents().network->schema.shape), sides_of(network.model.input())});
    for (const auto [source, zero, slope, low, high] : network.model.expansion->of_bins)
      described.back().ramps.push_back({source, zero, slope, low, high});
  }
  const int before = static_cast<int>(described.size());
  const std::size_t first_flat = before + network.model.first_flat_layer();
  for (const Layer& layer : network.model.layers) {
    const std::string word = describe(layer);
    described.push_back({word.substr(0, word.find_first_of("-0123456789")), sides_of(layer.in),
                         sides_of(layer.out), layer.kernel, layer.stride, layer.padding});
    LayerDescription& one = described.back();
    one.dropout = layer.dropout;
    one.first_layer = layer.skip < 0 ? 0 : before + layer.skip;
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
