#include "common/model/model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <regex>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

const std::map<std::string, Activation>& activations() {
  static const std::map<std::string, Activation> kByName = {{"linear", Activation::kLinear},
                                                            {"relu", Activation::kRelu},
                                                            {"tanh", Activation::kTanh},
                                                            {"sigmoid", Activation::kSigmoid}};
  return kByName;
}

int number(const std::ssub_match& digits, const char* what, std::int64_t low, std::int64_t high) {
  const auto value = parse_number<std::int64_t>(digits.str());
  if (!value || *value < low || *value > high) {
    throw InputError(fmt::format("its {} must be from {} to {}", what, low, high));
  }
  return static_cast<int>(*value);
}

// Sets the output shape of a convolution or a pool.
void slide_window(Layer& layer, int channels) {
  const int height = layer.in.height + 2 * layer.padding;
  const int width = layer.in.width + 2 * layer.padding;
  if (layer.kernel > height || layer.kernel > width) {
    throw InputError(fmt::format("its {0}x{0} window does not fit its {1}x{2}x{3} input", layer.kernel,
                                 layer.in.channels, layer.in.height, layer.in.width));
  }
  layer.out = {channels, (height - layer.kernel) / layer.stride + 1,
               (width - layer.kernel) / layer.stride + 1};
  if (1.0 * channels * layer.out.height * layer.out.width > limits::kValuesPerSample ||
      1.0 * layer.in.channels * layer.kernel * layer.kernel > limits::kValuesPerSample) {
    throw InputError(fmt::format("its filter or its {} output is beyond the limit of {} values",
                                 describe(layer.out), limits::kValuesPerSample));
  }
}

Layer parse_layer(const std::string& word, const Shape& in, bool flattened) {
  static const std::regex kDense(R"(dense(\d+))");
  static const std::regex kConv(R"(conv(\d+)k(\d+)(?:s(\d+))?(?:p(\d+))?)");
  static const std::regex kPool(R"(pool(\d+))");
  Layer layer;
  layer.in = layer.out = in;
  std::smatch parts;
  if (flattened && (word.starts_with("conv") || word.starts_with("pool"))) {
    throw InputError(
        fmt::format("it takes an image, but after a dense layer its input is a vector of {}", in.size()));
  }
  if (std::regex_match(word, parts, kDense)) {
    layer.out = {number(parts[1], "width", 1, limits::kLayerWidth), 1, 1};
    layer.fan_in = in.size();
  } else if (std::regex_match(word, parts, kConv)) {
    layer.kind = LayerKind::kConv;
    layer.kernel = number(parts[2], "kernel", 1, limits::kWindow);
    if (parts[3].matched) layer.stride = number(parts[3], "stride", 1, limits::kWindow);
    if (parts[4].matched) layer.padding = number(parts[4], "padding", 0, limits::kWindow);
    slide_window(layer, number(parts[1], "channel count", 1, limits::kLayerWidth));
    layer.fan_in = in.channels * layer.kernel * layer.kernel;
  } else if (std::regex_match(word, parts, kPool)) {
    layer.kind = LayerKind::kPool;
    layer.kernel = layer.stride = number(parts[1], "window", 1, limits::kWindow);
    slide_window(layer, in.channels);
  } else if (activations().contains(word)) {
    layer.kind = LayerKind::kActivation;
    layer.activation = activations().at(word);
  } else if (word == "softmax") {
    layer.kind = LayerKind::kSoftmax;
    if (!in.is_vector())
      throw InputError(fmt::format("it takes a vector, but its input is {}", describe(in)));
  } else {
    throw InputError(
        "unknown; layers are denseN, convCkK[sS][pP], poolN, relu, tanh, sigmoid, linear and softmax, and "
        "presets are mlp, mlp-deep, mlp-wide, cnn and cnn-wide");
  }
  return layer;
}

std::string describe(const Layer& layer) {
  switch (layer.kind) {
    case LayerKind::kDense:
      return fmt::format("dense{}", layer.out.channels);
    case LayerKind::kConv:
      return fmt::format("conv{}k{}{}{}", layer.out.channels, layer.kernel,
                         layer.stride > 1 ? fmt::format("s{}", layer.stride) : "",
                         layer.padding > 0 ? fmt::format("p{}", layer.padding) : "");
    case LayerKind::kPool:
      return fmt::format("pool{}", layer.kernel);
    case LayerKind::kActivation:
      return std::ranges::find_if(activations(),
                                  [&](const auto& entry) { return entry.second == layer.activation; })
          ->first;
    default:
      return "softmax";
  }
}

}  // namespace

Model parse_model(std::string_view text, const Shape& input) {
  const std::vector<std::string> words = split(lowercase(text), ',');
  if (words.size() > limits::kLayers) {
    throw InputError(fmt::format("the model has {} layers; the limit is {}", words.size(), limits::kLayers));
  }
  Model model;
  bool flattened = false;
  for (const std::string& whole_word : words) {
    constexpr std::size_t kLongestWord = 40;  // std::regex recurses once a character
    const std::string word = whole_word.substr(0, kLongestWord);
    try {
      Layer layer = parse_layer(word, model.layers.empty() ? input : model.layers.back().out, flattened);
      flattened = flattened || layer.kind == LayerKind::kDense;
      layer.torch_index = static_cast<int>(model.layers.size()) + (flattened ? 1 : 0);
      if (layer.has_parameters()) {
        layer.weights = model.parameter_count;
        layer.biases = layer.weights + static_cast<std::size_t>(layer.out.channels) * layer.fan_in;
        model.parameter_count = layer.biases + layer.out.channels;
      }
      if (model.parameter_count > limits::kParameters) {
        throw InputError(fmt::format("it brings the model to {} parameters; the limit is {}",
                                     model.parameter_count, limits::kParameters));
      }
      model.layers.push_back(layer);
    } catch (const InputError& error) {
      throw InputError(fmt::format("layer {} '{}': ", model.layers.size() + 1, word) + error.message());
    }
  }
  if (model.parameter_count == 0) throw InputError("the model has nothing to train: add a dense layer");
  if (!model.layers.back().out.is_vector()) {
    throw InputError(fmt::format("layer {} '{}': the model ends in a {} image; end it with a dense layer",
                                 words.size(), words.back(), describe(model.layers.back().out)));
  }
  return model;
}

std::size_t Model::first_trained_layer() const {
  return std::ranges::find_if(layers, &Layer::has_parameters) - layers.begin();
}

std::vector<Tensor> Model::tensors() const {
  std::vector<Tensor> result;
  for (const Layer& layer : layers) {
    if (!layer.has_parameters()) continue;
    const int outputs = layer.out.channels;
    std::vector<std::int64_t> shape{outputs, layer.fan_in};
    if (layer.kind == LayerKind::kConv) shape = {outputs, layer.in.channels, layer.kernel, layer.kernel};
    const std::string prefix = std::to_string(layer.torch_index);
    result.push_back({prefix + ".weight", shape, layer.weights, layer.biases - layer.weights});
    result.push_back({prefix + ".bias", {outputs}, layer.biases, static_cast<std::size_t>(outputs)});
  }
  return result;
}

std::string Model::text() const {
  std::vector<std::string> words;
  words.reserve(layers.size());
  for (const Layer& layer : layers) words.push_back(describe(layer));
  return fmt::format("{}", fmt::join(words, ","));
}

}  // namespace nnladder
