#include "common/formats/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/formats/layer_names.hpp"
#include "common/formats/migrate.hpp"
#include "common/limits.hpp"
#include "common/model/batch_norm.hpp"
#include "common/text.hpp"

namespace nnladder {

namespace {

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

std::vector<std::string> tensor_names(const std::string& prefix, const Model& model) {
  std::vector<std::string> names;
  for (const Tensor& tensor : model.tensors()) names.push_back(prefix + tensor.name);
  return names;
}

// PyTorch gives a layer before batch norm a bias, unless told not to. To subtract it from the running mean is
// the same. `keys` are the file's names for the model's tensors, and gain those of these biases.
void fold_biases_into_norms(const Safetensors& file, const Model& model, std::vector<std::string>& keys,
                            std::vector<double>& parameters) {
  const std::vector<Tensor> tensors = model.tensors();
  for (std::size_t l = 0; l + 1 < model.layers.size(); ++l) {
    const Layer& layer = model.layers[l];
    if (!layer.is_gemm() || layer.has_biases) continue;
    const std::string& weights =
        keys[std::ranges::find(tensors, layer.weights, &Tensor::offset) - tensors.begin()];
    const auto bias = file.tensors.find(weights.substr(0, weights.rfind('.')) + ".bias");
    const int channels = layer.out.channels;
    if (bias == file.tensors.end() || std::ssize(bias->second.values) != channels ||
        !all_finite(bias->second.values))
      continue;
    const NormParameters<double> norm(&parameters[model.layers[l + 1].weights], channels);
    for (int c = 0; c < channels; ++c) norm.running_means[c] -= bias->second.values[c];
    keys.push_back(bias->first);
  }
}

}  // namespace

WeightsFile::WeightsFile(std::span<const std::uint8_t> bytes, std::string name)
    : name_(std::move(name)), contents_(parse_safetensors(bytes, name_)) {
  if (!metadata().contains(kVersionKey)) return;
  const int version = parse_number<int>(metadata().at(kVersionKey)).value_or(0);
  if (version > kFormat) {
    throw InputError(fmt::format("{}: has format version {}, which needs a newer nnladder", name_, version));
  }
  try {
    if (version < 1) throw std::out_of_range("version");
    migrate(contents_.metadata, version);
    layers_ = metadata().at("layers");
    schema_ = parse_schema(metadata());
  } catch (const std::exception&) {
    throw InputError(fmt::format("{}: its metadata is damaged", name_));
  }
}

// That of the one layer whose outputs no other takes, or else of the last by name.
int WeightsFile::outputs() const {
  std::vector<std::vector<std::int64_t>> shapes;
  for (const std::string& layer : layer_names(contents_)) {
    const std::vector<std::int64_t>& shape = contents_.tensors.at(layer + ".weight").shape;
    if (!shape.empty() && shape[0] > 0 && shape[0] <= limits::kLayerWidth) shapes.push_back(shape);
  }
  // Batch norm keeps its input's width, so it only counts where there is nothing else.
  const auto is_norm = [](const auto& shape) { return shape.size() == 1; };
  if (!std::ranges::all_of(shapes, is_norm)) std::erase_if(shapes, is_norm);
  if (shapes.empty())
    throw InputError(fmt::format("{}: has no tensor such as '1.weight'; save a model's state_dict", name_));
  std::vector<std::int64_t> ends;
  for (const auto& shape : shapes) {
    const auto takes = [&](const auto& other) { return &other != &shape && other[1] == shape[0]; };
    if (shape.size() == 2 && std::ranges::none_of(shapes, takes)) ends.push_back(shape[0]);
  }
  return static_cast<int>(ends.size() == 1 ? ends.front() : shapes.back()[0]);
}

std::vector<double> WeightsFile::values(const std::vector<std::string>& keys, const Model& model) const {
  std::vector<double> values;
  auto key = keys.begin();
  for (const Tensor& tensor : model.tensors()) {
    const auto found = contents_.tensors.find(*key);
    if (found == contents_.tensors.end() && !schema_ && key->ends_with(".bias")) {  // PyTorch's bias=False
      values.resize(values.size() + tensor.size);
      ++key;
      continue;
    }
    if (found == contents_.tensors.end())
      throw InputError(fmt::format("{}: lacks the tensor '{}' of the model {}", name_, *key, model.text()));
    const StoredTensor& stored = found->second;
    if (stored.shape != tensor.shape) {
      throw InputError(fmt::format("{}: tensor '{}' is [{}], but the model needs [{}]", name_, *key,
                                   fmt::join(stored.shape, ", "), fmt::join(tensor.shape, ", ")));
    }
    if (!all_finite(stored.values))
      throw InputError(fmt::format("{}: tensor '{}' holds NaN or infinity", name_, *key));
    if (key->ends_with(".running_var") && std::ranges::min(stored.values) < 0)
      throw InputError(fmt::format("{}: tensor '{}' holds a negative variance", name_, *key));
    values.insert(values.end(), stored.values.begin(), stored.values.end());
    ++key;
  }
  return values;
}

std::vector<double> WeightsFile::values(const std::string& prefix, const Model& model) const {
  return values(tensor_names(prefix, model), model);
}

std::vector<double> WeightsFile::parameters(const Model& model) const {
  std::vector<std::string> keys = tensor_names("", model);
  const bool as_named = schema_ || std::ranges::all_of(keys, [&](const std::string& key) {
                          return contents_.tensors.contains(key) || key.ends_with(".bias");
                        });
  if (!as_named) keys = match_tensors(contents_, model, name_);
  std::vector<double> parameters = values(keys, model);
  fold_biases_into_norms(contents_, model, keys, parameters);
  for (const auto& [key, stored] : contents_.tensors) {
    if (!key.starts_with("optimizer.") && std::ranges::find(keys, key) == keys.end()) {
      throw InputError(
          fmt::format("{}: the model {} has no place for the tensor '{}'", name_, model.text(), key));
    }
  }
  return parameters;
}

void add_tensors(Safetensors& file, const std::string& prefix, const Model& model,
                 const std::vector<double>& values) {
  for (const Tensor& tensor : model.tensors()) {
    const double* first = &values[tensor.offset];
    file.tensors[prefix + tensor.name] = {tensor.shape, {first, first + tensor.size}};
  }
}

Safetensors weights_contents(const Model& model, const Schema& schema,
                             const std::vector<double>& parameters) {
  Safetensors file;
  file.metadata = metadata_of(schema);
  file.metadata.insert({{"format", "pt"}, {kVersionKey, std::to_string(kFormat)}, {"layers", model.text()}});
  add_tensors(file, "", model, parameters);
  return file;
}

void save_contents(const Path& path, const Safetensors& file, bool as_f64) {
  for (const auto& [key, tensor] : file.tensors) {
    if (!all_finite(tensor.values)) {
      throw Divergence(fmt::format("training diverged: '{}' holds NaN or infinity, so {} was not written",
                                   key, path.string()));
    }
  }
  write_file_atomically(path, serialize(file, as_f64));
}

}  // namespace nnladder
