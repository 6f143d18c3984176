#include "common/model/model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

namespace nnladder {
namespace {

// Each layer's place in the matching nn.Sequential, such as "7.0" for the first in a residual. A Flatten
// stands before the first dense layer, or before the outermost residual around it.
std::vector<std::string> torch_names(const Model& model) {
  const std::size_t flattened = model.first_flat_layer();
  std::vector<std::string> names;
  std::vector<int> path{model.has_bins() ? 1 : 0};
  for (const Layer& layer : model.layers) {
    if (names.size() == flattened) ++path.front();
    path.insert(path.end(), layer.opens, 0);
    if (layer.kind == LayerKind::kResidual) path.pop_back();
    names.push_back(fmt::format("{}", fmt::join(path, ".")));
    ++path.back();
  }
  return names;
}

}  // namespace

std::string describe(const Layer& layer) {
  switch (layer.kind) {
    case LayerKind::kDense:
      return fmt::format("dense{}", layer.out.channels);
    case LayerKind::kConv:
      if (layer.whitens) return fmt::format("whiten{}", layer.kernel);
      return fmt::format("conv{}k{}{}{}", layer.out.channels, layer.kernel,
                         layer.stride > 1 ? fmt::format("s{}", layer.stride) : "",
                         layer.padding > 0 ? fmt::format("p{}", layer.padding) : "");
    case LayerKind::kPool:
      return layer.kernel == kWholePicture ? "globalmax" : fmt::format("pool{}", layer.kernel);
    case LayerKind::kAveragePool:
      return layer.kernel == kWholePicture ? "globalavg" : fmt::format("avgpool{}", layer.kernel);
    case LayerKind::kActivation:
      return kActivationNames.at(static_cast<std::size_t>(layer.activation));
    case LayerKind::kGated:
      return layer.gate == Gate::kGelu ? "gelu" : "silu";
    case LayerKind::kBatchNorm:
      return "bn";
    case LayerKind::kDropout:
      return fmt::format("dropout{}", layer.dropout);
    case LayerKind::kResidual:
      return "res";
    default:
      return "softmax";
  }
}

Samples Model::reading(Samples stored) const {
  if (expansion->rules.empty()) return stored;
  stored.features = input().size();
  stored.rules = expansion->rules.data();
  stored.stored_width = expansion->stored_width;
  return stored;
}

bool Model::has(LayerKind kind) const {
  return std::ranges::find(layers, kind, &Layer::kind) != layers.end();
}

std::size_t Model::first_trained_layer() const {
  return std::ranges::find_if(layers, &Layer::is_trained) - layers.begin();
}

std::size_t Model::last_gemm() const {
  return layers.rend() - std::find_if(layers.rbegin(), layers.rend(), std::mem_fn(&Layer::is_gemm)) - 1;
}

std::size_t Model::first_flat_layer() const {
  std::size_t outermost = 0;
  int depth = 0;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    if (depth == 0) outermost = l;
    if (layers[l].kind == LayerKind::kDense) return outermost;
    depth += layers[l].kind == LayerKind::kResidual ? -1 : layers[l].opens;
  }
  return layers.size();
}

std::size_t Model::place_of(std::size_t layer) const {
  return static_cast<int>(has_bins()) +
         std::ranges::count_if(std::span(layers).first(layer + 1),
                               [](const Layer& one) { return one.kind != LayerKind::kResidual; });
}

std::vector<std::size_t> Model::sums_of_input(std::size_t layer) const {
  std::vector<std::size_t> sums;
  for (std::size_t l = layer; std::ssize(sums) < layers[layer].opens; ++l) {
    if (layers[l].skip == static_cast<int>(layer)) sums.push_back(l);
  }
  return sums;
}

std::vector<Tensor> Model::tensors() const {
  const std::vector<std::string> names = torch_names(*this);
  std::vector<Tensor> result;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    const Layer& layer = layers[l];
    if (!layer.has_parameters()) continue;
    const int outputs = layer.out.channels;
    const auto channels = static_cast<std::size_t>(outputs);
    std::vector<std::int64_t> shape{outputs};
    if (layer.kind == LayerKind::kDense) shape = {outputs, layer.fan_in};
    if (layer.kind == LayerKind::kConv) shape = {outputs, layer.in.channels, layer.kernel, layer.kernel};
    result.push_back(
        {names[l] + ".weight", shape, layer.weights, layer.biases - layer.weights, !layer.whitens});
    if (layer.has_biases)
      result.push_back({names[l] + ".bias", {outputs}, layer.biases, channels, layer.trains_biases()});
    if (layer.kind != LayerKind::kBatchNorm) continue;
    result.push_back({names[l] + ".running_mean", shape, layer.biases + channels, channels, false});
    result.push_back({names[l] + ".running_var", shape, layer.biases + 2 * channels, channels, false});
  }
  return result;
}

std::size_t Model::trained_count() const {
  std::size_t count = 0;
  for (const Tensor& tensor : tensors()) count += tensor.is_trained ? tensor.size : 0;
  return count;
}

std::string Model::text() const {
  std::string text = has_bins() ? fmt::format("bins{}", expansion->bins) : "";
  for (const Layer& layer : layers) {
    if (layer.kind == LayerKind::kResidual) {
      text += ')';
      continue;
    }
    if (!text.empty()) text += ',';
    for (int i = 0; i < layer.opens; ++i) text += "res(";
    text += describe(layer);
  }
  return text;
}

}  // namespace nnladder
