// What a network is: its layers, their shapes, and where each one's parameters lie in one flat vector.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/data/dataset.hpp"
#include "common/model/activation.hpp"

namespace nnladder {

enum class LayerKind : std::uint8_t {
  kDense,
  kConv,
  kPool,
  kActivation,
  kSoftmax,
  kAveragePool,
  kGated,  // GELU or SiLU
  kBatchNorm,
  kDropout,
  kResidual,  // the end of res(...): adds an earlier layer's input to its own
};

constexpr int kWholePicture = 0;  // as the kernel of a global pool

// Of a pool's window, along an axis on which its input has `side` pixels.
NNL_HOST_DEVICE int window_side(int kernel, int side) { return kernel == kWholePicture ? side : kernel; }

constexpr int kMostWhitenedChannels = 4;
constexpr int kMostWhitenedValues = 48;  // of a patch

inline bool can_whiten(const Shape& picture, int kernel) {
  return picture.channels <= kMostWhitenedChannels &&
         picture.channels * kernel * kernel <= kMostWhitenedValues;
}

struct Layer {
  LayerKind kind = LayerKind::kDense;
  Activation activation = Activation::kLinear;
  int kernel = 1;  // the side of a filter or of a pooling window
  int stride = 1;
  int padding = 0;
  Shape in;
  Shape out;

  // Offsets in the flat vector. Weights are [out.channels][fan_in], in PyTorch's order; biases follow. Batch
  // norm has one weight for each channel: see NormParameters.
  std::size_t weights = 0;
  std::size_t biases = 0;
  int fan_in = 0;
  bool has_biases = true;  // false just before batch norm
  // A GEMM with at most pools between it and a batch norm, which undoes its biases and any positive factor.
  bool is_normalized = false;

  Gate gate = Gate::kNone;
  bool whitens = false;  // a first convolution that is fitted to the data, and not trained
  double dropout = 0;    // the share of values that it drops
  int opens = 0;         // residuals that start with this layer
  int skip = -1;         // at a residual's end, its first layer

  bool has_parameters() const { return fan_in > 0; }
  bool is_trained() const { return has_parameters() && !whitens; }
  bool trains_biases() const { return is_trained() && !is_normalized; }
  bool is_gemm() const { return kind == LayerKind::kDense || kind == LayerKind::kConv; }
  bool has_window() const {
    return kind == LayerKind::kConv || kind == LayerKind::kPool || kind == LayerKind::kAveragePool;
  }
  // Whether every stage takes it.
  bool is_basic() const { return kind <= LayerKind::kSoftmax && kernel != kWholePicture && !whitens; }
};

std::string describe(const Layer& layer);  // "conv8k3p1"

// One tensor of the state dict.
struct Tensor {
  std::string name;  // as in PyTorch: "1.weight"
  std::vector<std::int64_t> shape;
  std::size_t offset = 0;
  std::size_t size = 0;
  bool is_trained = true;  // running statistics are not, nor is a whitening, nor a bias that has no effect
};

// What becomes of a table's stored row before the layers see it. The stages do that as they gather a batch,
// and so know nothing of categories or bins.
struct Expansion {
  int bins = 0;          // the N of a leading binsN
  InputRules of_bins{};  // see data/bins.hpp
  InputRules rules{};    // all the way from the stored row; empty if that is the input
  int stored_width = 0;
};

struct Model {
  std::vector<Layer> layers;
  std::size_t parameter_count = 0;  // of the flat vector, with the running statistics
  std::shared_ptr<const Expansion> expansion = std::make_shared<Expansion>();

  const Shape& input() const { return layers.front().in; }  // after the expansion
  bool has_bins() const { return expansion->bins > 0; }
  int stored_width() const { return expansion->rules.empty() ? input().size() : expansion->stored_width; }
  Samples reading(Samples stored) const;  // with the expansion's rules
  int outputs() const { return layers.back().out.size(); }
  bool has(LayerKind kind) const;
  bool ends_in_softmax() const { return layers.back().kind == LayerKind::kSoftmax; }
  std::size_t first_trained_layer() const;  // the backward pass stops here
  std::size_t last_gemm() const;
  std::size_t first_flat_layer() const;  // PyTorch's module flattens before it
  // The ends of the residuals that start with this layer, innermost first.
  std::vector<std::size_t> sums_of_input(std::size_t layer) const;
  std::size_t place_of(std::size_t layer) const;  // in the text, counting from 1
  std::vector<Tensor> tensors() const;
  std::size_t trained_count() const;
  std::string text() const;  // as parse_model takes it
};

// For a model with that many bins, or with 0 for none.
using Expander = std::function<Expansion(int bins)>;

// "conv8k3p1,relu,pool2,dense10". Throws InputError, naming the layer and the shapes. Only a table's rows
// have an expander.
Model parse_model(std::string_view text, const Shape& input, const Expander& expand = {});

}  // namespace nnladder
