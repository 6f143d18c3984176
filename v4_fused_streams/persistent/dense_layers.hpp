// An MLP as the plans of both its kernels read it.
#pragma once

#include <vector>

#include "common/model/layout.hpp"
#include "common/train/dropout.hpp"
#include "common/train/job.hpp"

namespace nnladder::v4 {

// A dense layer in v4's Layout, with what follows it.
struct DenseLayer {
  int offset = 0;  // of [pitch][depth] weights, which the biases follow
  int depth = 0;
  int pitch = 0;
  int units = 0;
  Activation activation = Activation::kLinear;
  DropoutMask dropout{};  // behind a ReLU

  NNL_HOST_DEVICE int biases_offset() const { return offset + pitch * depth; }
};

// Of a model inside the range of v4.onchip.
inline std::vector<DenseLayer> dense_layers(const Model& model) {
  constexpr int kChannelAlignment = 8;  // as in the rest of v4
  std::vector<DenseLayer> dense;
  const Layout layout(model, 1, {.alignment = kChannelAlignment});
  for (std::size_t l = 0; l < model.layers.size(); ++l) {
    const PackedLayer& layer = layout.layers()[l];
    if (layer.kind == LayerKind::kDense)
      dense.push_back({static_cast<int>(layer.weights), layer.depth, layer.out.pitch, layer.out.channels});
    if (layer.kind == LayerKind::kActivation) dense.back().activation = layer.activation;
    if (layer.kind == LayerKind::kDropout) dense.back().dropout = {model.layers[l].dropout, l};
  }
  return dense;
}

// Whether it has dropout, augmentation, label smoothing or weights.
inline bool is_regularized(const Job& job) {
  return job.model.has(LayerKind::kDropout) || !job.trains_plainly();
}

}  // namespace nnladder::v4
