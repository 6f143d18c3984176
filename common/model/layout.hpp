// The memory layout of the batched stages. Activations are channels-last, [sample][y][x][channel], and
// filters are [output][y][x][channel], so a convolution reads runs of channels and is a GEMM.
// Channels may be padded with zeros to a multiple that suits wide loads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "common/model/model.hpp"

namespace nnladder {

struct Extent {
  int height = 1;
  int width = 1;
  int channels = 1;
  int pitch = 1;  // channels, padded

  NNL_HOST_DEVICE int pixels() const { return height * width; }
  NNL_HOST_DEVICE int size() const { return pixels() * pitch; }
};

struct PackedLayer {
  LayerKind kind = LayerKind::kDense;
  Activation activation = Activation::kLinear;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  Extent in;
  Extent out;
  int depth = 0;            // weights an output, padded; 0 unless it is a GEMM
  std::size_t weights = 0;  // offset of [out.pitch][depth] weights, which out.pitch biases follow
  bool has_biases = true;   // without, their place holds zeros
  bool trains_biases = true;

  std::size_t weight_count() const { return static_cast<std::size_t>(out.pitch) * depth; }
  std::size_t biases() const { return weights + weight_count(); }
  std::size_t parameter_count() const {
    if (kind == LayerKind::kBatchNorm) return std::size_t{4} * out.pitch;  // see NormParameters
    return depth > 0 ? weight_count() + out.pitch : 0;
  }
  NNL_HOST_DEVICE int window_height() const { return window_side(kernel, in.height); }
  NNL_HOST_DEVICE int window_width() const { return window_side(kernel, in.width); }
};

// Padding a 1-channel image to 8 channels would multiply the first convolution's work by 8. So an input with
// fewer channels than the alignment can be stored as that convolution's im2col matrix, in which a row
// holds the input values under the filter at one output pixel.
enum class InputIm2col : std::uint8_t {
  kNone,
  kWhole,  // a pixel holds all values under the filter, and the convolution becomes 1 x 1
  kRows,   // a pixel holds one row of those, and the convolution becomes kernel x 1
};

struct LayoutOptions {
  int alignment = 1;  // of every pitch
  InputIm2col im2col = InputIm2col::kNone;
  int panel = 1;  // the weights of that many outputs are interleaved: [out.pitch / panel][depth][panel]
  bool flattens_tightly = false;  // a dense layer takes a picture without the padding of its channels
  int input_alignment = 1;        // a further one for the input's pitch, if the first layer is dense
};

class Layout {
 public:
  // Throws InputError if a batch of `rows` samples is too large to index.
  Layout(const Model& model, int rows, const LayoutOptions& options);

  const Model& model() const { return model_; }
  const std::vector<PackedLayer>& layers() const { return layers_; }  // one for each of the model's
  const Extent& input() const { return layers_.front().in; }
  const Extent& output() const { return layers_.back().out; }
  std::size_t parameter_count() const { return parameter_count_; }
  bool has_windows() const { return has_windows_; }  // without, it sees every image as a vector
  bool has_im2col() const { return has_im2col_; }

  // The largest batch whose inputs and activations are at most that many values together; at least 1.
  int rows_within(std::size_t values, int most_rows) const;

  // For each value of a packed input sample, the feature that it holds, or -1 for zero.
  const std::vector<std::int32_t>& input_sources() const { return input_sources_; }

  // Between the model's flat order and this layout. An empty vector packs to zeros.
  template <class T>
  void pack(const std::vector<double>& values, std::span<T> packed) const {
    std::ranges::fill(packed, T{});
    scatter(values, packed.data());
  }
  template <class T>
  std::vector<T> pack(const std::vector<double>& values) const {
    std::vector<T> packed(parameter_count_);
    scatter(values, packed.data());
    return packed;
  }
  template <class Packed>
  std::vector<double> unpack(const Packed& packed) const {
    std::vector<double> values(packed.empty() ? 0 : places_.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = packed[places_[i]];
    return values;
  }

 private:
  template <class T>
  void scatter(const std::vector<double>& values, T* packed) const {
    for (std::size_t i = 0; i < values.size(); ++i) packed[places_[i]] = static_cast<T>(values[i]);
  }
  void place_parameters(const Layer& layer, const PackedLayer& packed, int channels, int panel);
  void place_batch_norm(const Layer& layer, const PackedLayer& packed);

  Model model_;
  bool has_windows_;
  bool has_im2col_ = false;
  std::vector<PackedLayer> layers_;
  std::size_t parameter_count_ = 0;
  std::vector<std::uint32_t> places_;  // of each of the model's parameters
  std::vector<std::int32_t> input_sources_;
};

}  // namespace nnladder
