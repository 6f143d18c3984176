// What a network is: its layers, their shapes, and where each one's parameters lie in one flat vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/data/dataset.hpp"
#include "common/model/activation.hpp"

namespace nnladder {

enum class LayerKind : std::uint8_t { kDense, kConv, kPool, kActivation, kSoftmax };

struct Layer {
  LayerKind kind = LayerKind::kDense;
  Activation activation = Activation::kLinear;
  int kernel = 1;  // the side of a filter or of a pooling window
  int stride = 1;
  int padding = 0;
  Shape in;
  Shape out;

  // Offsets in the flat vector. Weights are [out.channels][fan_in], in PyTorch's order; biases follow.
  std::size_t weights = 0;
  std::size_t biases = 0;
  int fan_in = 0;
  int torch_index = 0;  // its place in the matching nn.Sequential

  bool has_parameters() const { return fan_in > 0; }
};

// One weight or bias tensor.
struct Tensor {
  std::string name;  // as in PyTorch's state dict: "1.weight"
  std::vector<std::int64_t> shape;
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct Model {
  std::vector<Layer> layers;
  std::size_t parameter_count = 0;

  const Shape& input() const { return layers.front().in; }
  int outputs() const { return layers.back().out.size(); }
  std::size_t first_trained_layer() const;  // the backward pass stops here
  std::vector<Tensor> tensors() const;
  std::string text() const;  // as parse_model takes it
};

// "conv8k3p1,relu,pool2,dense10". Throws InputError, naming the layer and the shapes.
Model parse_model(std::string_view text, const Shape& input);

}  // namespace nnladder
