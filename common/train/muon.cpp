#include "common/train/muon.hpp"

#include <algorithm>
#include <cmath>

namespace nnladder {
namespace {

// Where a layer's weights lie, as a matrix. Its biases follow.
struct Place {
  std::size_t offset;
  int rows;
  int columns;
};

template <class PlaceOf>
std::vector<MuonPart> parts_at(const Model& model, const Recipe& recipe, const PlaceOf& place_of) {
  std::vector<MuonPart> parts;
  for (std::size_t l = 0; l < model.layers.size(); ++l) {
    const Layer& layer = model.layers[l];
    if (!layer.is_trained()) continue;
    const auto [offset, rows, columns] = place_of(l);
    const bool is_norm = layer.kind == LayerKind::kBatchNorm;
    MuonPart weights{offset, rows, columns, !is_norm && l != model.last_gemm(), recipe.sgd_rate_factor};
    weights.decays = !is_norm;
    if (weights.is_orthogonalized) {
      // Either way, a row's step is as long as that of a square matrix, and a row's weights start near 1.
      weights.gain = std::sqrt(std::max(1.0, 1.0 * layer.out.channels / layer.fan_in));
      weights.norm = layer.is_normalized ? std::sqrt(layer.out.channels) : 0;
    }
    parts.push_back(weights);
    if (layer.trains_biases()) {
      parts.push_back({offset + weights.size(), rows, 1, false,
                       is_norm ? recipe.norm_rate_factor : recipe.sgd_rate_factor});
    }
  }
  return parts;
}

}  // namespace

std::vector<MuonPart> muon_parts(const Model& model, const Recipe& recipe) {
  return parts_at(model, recipe, [&](std::size_t l) {
    const Layer& layer = model.layers[l];
    return Place{layer.weights, layer.out.channels, layer.fan_in};
  });
}

std::vector<MuonPart> muon_parts(const Layout& layout, const Recipe& recipe) {
  return parts_at(layout.model(), recipe, [&](std::size_t l) {
    const PackedLayer& layer = layout.layers()[l];
    return Place{layer.weights, layer.out.pitch, std::max(layer.depth, 1)};
  });
}

}  // namespace nnladder
