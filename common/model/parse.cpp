// From a list of layers as text to a Model.
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <regex>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/model/model.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kLongestWord = 40;  // std::regex recurses once a character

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

// Each direction of a patch has two outputs.
void make_whitening(Layer& layer) {
  layer.kind = LayerKind::kConv;
  layer.whitens = true;
  if (!can_whiten(layer.in, layer.kernel)) {
    throw InputError(fmt::format(
        "it takes pictures of up to {} channels, in patches of up to {} values, not {}x{}x{}",
        kMostWhitenedChannels, kMostWhitenedValues, layer.in.channels, layer.kernel, layer.kernel));
  }
  layer.fan_in = layer.in.channels * layer.kernel * layer.kernel;
  slide_window(layer, 2 * layer.fan_in);
}

// Returns false if the word names no convolution or pool.
bool parse_window(const std::string& word, Layer& layer) {
  static const std::regex kConv(R"(conv(\d+)k(\d+)(?:s(\d+))?(?:p(\d+))?)");
  static const std::regex kPool(R"((?:avg)?pool(\d+))");
  static const std::regex kWhiten(R"(whiten(\d+))");
  std::smatch parts;
  if (std::regex_match(word, parts, kWhiten)) {
    layer.kernel = number(parts[1], "kernel", 1, limits::kWindow);
    make_whitening(layer);
    return true;
  }
  if (std::regex_match(word, parts, kConv)) {
    layer.kind = LayerKind::kConv;
    layer.kernel = number(parts[2], "kernel", 1, limits::kWindow);
    if (parts[3].matched) layer.stride = number(parts[3], "stride", 1, limits::kWindow);
    if (parts[4].matched) layer.padding = number(parts[4], "padding", 0, limits::kWindow);
    slide_window(layer, number(parts[1], "channel count", 1, limits::kLayerWidth));
    layer.fan_in = layer.in.channels * layer.kernel * layer.kernel;
    return true;
  }
  if (std::regex_match(word, parts, kPool)) {
    layer.kernel = layer.stride = number(parts[1], "window", 1, limits::kWindow);
    slide_window(layer, layer.in.channels);
  } else if (word == "globalmax" || word == "globalavg") {
    layer.kernel = kWholePicture;
    layer.out = {layer.in.channels, 1, 1};
  } else {
    return false;
  }
  layer.kind = word.find("avg") == std::string::npos ? LayerKind::kPool : LayerKind::kAveragePool;
  return true;
}

Layer parse_layer(const std::string& word, const Shape& in, bool flattened) {
  static const std::regex kDense(R"(dense(\d+))");
  static const std::regex kTakesImage("(conv|pool|avgpool|global).*");
  constexpr std::string_view kDropout = "dropout";
  Layer layer;
  layer.in = layer.out = in;
  if (flattened && std::regex_match(word, kTakesImage)) {
    throw InputError(
        fmt::format("it takes an image, but after a dense layer its input is a vector of {}", in.size()));
  }
  if (parse_window(word, layer)) return layer;
  const auto activation = std::ranges::find(kActivationNames, word);
  if (std::smatch parts; std::regex_match(word, parts, kDense)) {
    layer.out = {number(parts[1], "width", 1, limits::kLayerWidth), 1, 1};
    layer.fan_in = in.size();
  } else if (activation != kActivationNames.end()) {
    layer.kind = LayerKind::kActivation;
    layer.activation = static_cast<Activation>(activation - kActivationNames.begin());
  } else if (word == "softmax") {
    layer.kind = LayerKind::kSoftmax;
    if (!in.is_vector())
      throw InputError(fmt::format("it takes a vector, but its input is {}", describe(in)));
  } else if (word == "gelu" || word == "silu") {
    layer.kind = LayerKind::kGated;
    layer.gate = word == "gelu" ? Gate::kGelu : Gate::kSilu;
  } else if (word == "bn") {
    layer.kind = LayerKind::kBatchNorm;
    layer.fan_in = 1;
  } else if (word.starts_with(kDropout)) {
    layer.kind = LayerKind::kDropout;
    layer.dropout = parse_number<double>(word.substr(kDropout.size())).value_or(1);
    if (!(layer.dropout >= 0 && layer.dropout < 1))
      throw InputError("the share that it drops must be at least 0 and below 1, as in dropout0.25");
  } else {
    throw InputError(
        "unknown; layers are denseN, convCkK[sS][pP], binsN, whitenK, poolN, avgpoolN, globalmax, globalavg, "
        "bn, "
        "dropoutP, res(LAYERS), relu, gelu, silu, tanh, sigmoid, linear and softmax, and presets are auto, "
        "table, mlp, "
        "mlp-deep, mlp-wide, cnn, cnn-wide, resnet9 and airbench");
  }
  return layer;
}

class Parser {
 public:
  Parser(const Shape& input, const Expander& expand) : shape_(input), expand_(expand) {
    if (expand) model_.expansion = std::make_shared<Expansion>(expand(0));
  }

  // What stands between two commas: a layer, with the brackets before and behind it.
  void add(std::string_view word) {
    constexpr std::string_view kOpening = "res(";
    int opens = 0;
    int closes = 0;
    for (; word.starts_with(kOpening); ++opens) word = trim(word.substr(kOpening.size()));
    for (; word.ends_with(')'); ++closes) word = trim(word.substr(0, word.size() - 1));
    if (opens > 0 && word.empty()) throw InputError("a residual needs a layer between its brackets");
    if (open_.size() + opens > limits::kResidualDepth)
      throw InputError(fmt::format("residuals may be nested only {} deep", limits::kResidualDepth));
    open_.insert(open_.end(), opens, static_cast<int>(model_.layers.size()));

    const std::string name(word.substr(0, kLongestWord));
    static const std::regex kBins(R"(bins(\d+))");
    if (std::smatch parts; std::regex_match(name, parts, kBins))
      return add_bins(number(parts[1], "number of bins", 1, limits::kBins), opens + closes > 0);
    Layer layer = parse_layer(name, shape_, flattened_);
    layer.opens = opens;
    if (layer.whitens && (opens > 0 || !model_.layers.empty()))
      throw InputError(
          "it is fitted to the pictures themselves, so it must come first, outside any residual");
    if (layer.has_window() && !model_.expansion->rules.empty())
      throw InputError("it takes an image, but its input is a table's row with categories, gaps or bins");
    if (layer.kind == LayerKind::kDense && !std::exchange(flattened_, true)) require_no_window_in_residual();
    if (layer.kind == LayerKind::kBatchNorm && opens == 0) mark_normalized_gemm();
    append(layer);
    for (; closes > 0; --closes) close_residual();
  }

  // The layer at which the outermost open residual starts, counting from 1; 0 if none is open.
  std::size_t unclosed() const { return open_.empty() ? 0 : model_.place_of(open_.front()); }
  const Model& model() const { return model_; }

 private:
  void add_bins(int bins, bool has_brackets) {
    if (has_brackets || !model_.layers.empty() || model_.has_bins())
      throw InputError("it is fitted to the table's columns, so it must come first, outside any residual");
    if (!expand_) throw InputError("it takes the rows of a table, and these samples are pictures or bytes");
    model_.expansion = std::make_shared<Expansion>(expand_(bins));
    if (model_.expansion->rules.size() > limits::kValuesPerSample)
      throw InputError(fmt::format("it makes more than the limit of {} inputs", limits::kValuesPerSample));
    shape_ = {static_cast<int>(model_.expansion->rules.size()), 1, 1};
  }

  void append(Layer layer) {
    if (layer.has_parameters()) {
      const std::size_t channels = layer.out.channels;
      layer.weights = model_.parameter_count;
      layer.biases = layer.weights + channels * layer.fan_in;
      model_.parameter_count = layer.biases + channels * (layer.kind == LayerKind::kBatchNorm ? 3 : 1);
    }
    if (model_.parameter_count > limits::kParameters) {
      throw InputError(fmt::format("it brings the model to {} parameters; the limit is {}",
                                   model_.parameter_count, limits::kParameters));
    }
    shape_ = model_.layers.emplace_back(layer).out;
  }

  // Batch norm subtracts its biases again, so straight before it the GEMM has none.
  void mark_normalized_gemm() {
    const auto is_no_pool = [](const Layer& layer) {
      return layer.opens > 0 || (layer.kind != LayerKind::kPool && layer.kind != LayerKind::kAveragePool);
    };
    const auto gemm = std::find_if(model_.layers.rbegin(), model_.layers.rend(), is_no_pool);
    if (gemm == model_.layers.rend() || !gemm->is_gemm() || gemm->whitens) return;
    gemm->is_normalized = true;
    if (gemm != model_.layers.rbegin()) return;
    gemm->has_biases = false;
    model_.parameter_count = gemm->biases;
  }

  // PyTorch's module flattens before the residual that holds the first dense layer.
  void require_no_window_in_residual() const {
    if (!open_.empty() && std::any_of(model_.layers.begin() + open_.front(), model_.layers.end(),
                                      std::mem_fn(&Layer::has_window)))
      throw InputError("a residual cannot hold both a dense layer and a convolution or pool");
  }

  void close_residual() {
    if (open_.empty()) throw InputError("its ')' closes no 'res('");
    const Layer sum{.kind = LayerKind::kResidual, .in = shape_, .out = shape_, .skip = open_.back()};
    open_.pop_back();
    if (const Shape& skipped = model_.layers[sum.skip].in; skipped != shape_) {
      throw InputError(fmt::format("the residual that ends here takes {} but gives {}; the two must be equal",
                                   describe(skipped), describe(shape_)));
    }
    append(sum);
  }

  Model model_;
  Shape shape_;
  const Expander& expand_;
  bool flattened_ = false;
  std::vector<int> open_;  // the first layer of each residual that has not ended, outermost first
};

}  // namespace

Model parse_model(std::string_view text, const Shape& input, const Expander& expand) {
  const std::vector<std::string> words = split(lowercase(text), ',');
  if (words.size() > limits::kLayers) {
    throw InputError(fmt::format("the model has {} layers; the limit is {}", words.size(), limits::kLayers));
  }
  const auto at_layer = [&](std::size_t place, const Message& reason) {
    return InputError(fmt::format("layer {} '{}': ", place, words[place - 1].substr(0, kLongestWord)) +
                      reason);
  };
  Parser parser(input, expand);
  for (std::size_t i = 0; i < words.size(); ++i) {
    try {
      parser.add(words[i]);
    } catch (const InputError& error) {
      throw at_layer(i + 1, error.message());
    }
  }
  if (parser.unclosed() > 0) throw at_layer(parser.unclosed(), "its 'res(' is never closed by a ')'");
  const Model& model = parser.model();
  if (model.first_trained_layer() == model.layers.size())
    throw InputError("the model has nothing to train: add a dense layer");
  if (const Shape& last = model.layers.back().out; !last.is_vector())
    throw at_layer(words.size(),
                   fmt::format("the model ends in a {} image; end it with a dense layer", describe(last)));
  return model;
}

}  // namespace nnladder
