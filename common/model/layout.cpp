#include "common/model/layout.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kLayerAlignment = 64;  // values: each layer's weights start on a cache line

void require_indexable(const PackedLayer& layer, std::size_t place, int rows) {
  const double values = std::max(1.0 * layer.in.pixels() * layer.in.pitch, 1.0 * layer.out.size());
  const double weights = layer.kind == LayerKind::kConv
                             ? 1.0 * layer.kernel * layer.kernel * layer.in.pitch * layer.out.pitch
                             : (layer.kind == LayerKind::kDense ? values : 0);
  if (std::max(values * rows, weights) > limits::kValuesPerBatch) {
    throw InputError(
        fmt::format("layer {} needs {:.0f} values for a batch of {}; the limit is {}: use a smaller ", place,
                    std::max(values * rows, weights), rows, limits::kValuesPerBatch) +
        setting("batch") + " or layer");
  }
}

// A plain image is the im2col matrix of a 1x1 filter, so one loop serves both.
std::vector<std::int32_t> im2col_sources(const Shape& image, const Layer& filter, const Extent& packed) {
  std::vector<std::int32_t> sources(packed.size(), -1);
  for (int pixel = 0; pixel < packed.pixels(); ++pixel) {
    for (int i = 0; i < packed.channels; ++i) {
      const int tap = i / image.channels;
      const int y = pixel / packed.width * filter.stride - filter.padding + tap / filter.kernel;
      const int x = pixel % packed.width * filter.stride - filter.padding + tap % filter.kernel;
      if (y < 0 || y >= image.height || x < 0 || x >= image.width) continue;
      sources[pixel * packed.pitch + i] = (i % image.channels * image.height + y) * image.width + x;
    }
  }
  return sources;
}

}  // namespace

Layout::Layout(const Model& model, int rows, const LayoutOptions& options)
    : model_(model),
      has_windows_(std::ranges::any_of(model.layers,
                                       [](const Layer& layer) {
                                         return layer.has_window() || (layer.kind == LayerKind::kBatchNorm &&
                                                                       !layer.in.is_vector());
                                       })),
      places_(model.parameter_count) {
  const auto seen_as = [&](const Shape& shape) { return has_windows_ ? shape : Shape{shape.size(), 1, 1}; };
  const auto extent_of = [&](const Shape& shape) {
    return Extent{shape.height, shape.width, shape.channels, round_up(shape.channels, options.alignment)};
  };
  const Layer& first = model.layers.front();
  const bool alone_reads_input = first.opens == 0;
  has_im2col_ = alone_reads_input && options.im2col != InputIm2col::kNone && first.kind == LayerKind::kConv &&
                first.in.channels < options.alignment;

  for (const Layer& layer : model.layers) {
    PackedLayer packed{layer.kind,
                       layer.activation,
                       layer.kernel,
                       layer.stride,
                       layer.padding,
                       extent_of(seen_as(layer.in)),
                       extent_of(seen_as(layer.out))};
    const bool has_im2col = has_im2col_ && &layer == &first;
    if (has_im2col) {
      packed.kernel = options.im2col == InputIm2col::kRows ? layer.kernel : 1;
      packed.in =
          extent_of({layer.fan_in / packed.kernel, layer.out.height + packed.kernel - 1, layer.out.width});
      packed.stride = 1;
      packed.padding = 0;
    }
    const int channels = has_im2col ? layer.in.channels : packed.in.channels;
    if (options.flattens_tightly && layer.kind == LayerKind::kDense && packed.in.pitch > channels)
      packed.in = extent_of({layer.fan_in, 1, 1});
    if (&layer == &first && layer.kind == LayerKind::kDense && alone_reads_input)
      packed.in.pitch = round_up(packed.in.pitch, options.input_alignment);
    require_indexable(packed, model.place_of(layers_.size()), rows);
    if (layer.has_parameters()) {
      if (layer.is_gemm()) packed.depth = layer.fan_in / packed.in.channels * packed.in.pitch;
      packed.has_biases = layer.has_biases;
      packed.trains_biases = layer.trains_biases();
      packed.weights = parameter_count_;
      parameter_count_ += round_up(packed.parameter_count(), kLayerAlignment);
      if (parameter_count_ > limits::kValuesPerBatch) {
        throw InputError(
            fmt::format("with its channels padded, the model has more than the limit of {} values",
                        limits::kValuesPerBatch));
      }
      layer.is_gemm() ? place_parameters(layer, packed, channels, options.panel)
                      : place_batch_norm(layer, packed);
    }
    layers_.push_back(packed);
  }
  input_sources_ = im2col_sources(seen_as(first.in), has_im2col_ ? first : Layer{}, input());
}

int Layout::rows_within(std::size_t values, int most_rows) const {
  std::size_t per_sample = input().size();
  for (const PackedLayer& layer : layers_) per_sample += layer.out.size();
  return static_cast<int>(std::clamp<std::size_t>(values / per_sample, 1, most_rows));
}

void Layout::place_parameters(const Layer& layer, const PackedLayer& packed, int channels, int panel) {
  const int taps = layer.fan_in / channels;
  std::vector<std::size_t> columns;  // of an output's weights, in the model's order
  columns.reserve(layer.fan_in);
  for (int channel = 0; channel < channels; ++channel) {
    for (int tap = 0; tap < taps; ++tap) {
      const std::size_t last = tap * channels + channel;  // channels-last, before padding
      columns.push_back(last / packed.in.channels * packed.in.pitch + last % packed.in.channels);
    }
  }
  std::size_t next = layer.weights;
  for (std::size_t output = 0; output < static_cast<std::size_t>(layer.out.channels); ++output) {
    const std::size_t first = packed.weights + output / panel * panel * packed.depth + output % panel;
    for (const std::size_t k : columns) places_[next++] = static_cast<std::uint32_t>(first + k * panel);
    if (layer.has_biases)
      places_[layer.biases + output] = static_cast<std::uint32_t>(packed.biases() + output);
  }
}

void Layout::place_batch_norm(const Layer& layer, const PackedLayer& packed) {
  const std::size_t channels = layer.out.channels;
  for (std::size_t i = 0; i < 4 * channels; ++i)
    places_[layer.weights + i] =
        static_cast<std::uint32_t>(packed.weights + i / channels * packed.out.pitch + i % channels);
}

}  // namespace nnladder
