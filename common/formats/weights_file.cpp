#include "common/formats/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/error.hpp"
#include "common/formats/layer_names.hpp"
#include "common/formats/migrate.hpp"
#include "common/limits.hpp"
#include "common/model/batch_norm.hpp"
#include "common/text.hpp"

namespace nnladder {

namespace {

// A leading binsN has a tensor for each field of its rules.
constexpr std::array kBinTensors{"0.sources", "0.zeros", "0.slopes", "0.lows", "0.highs"};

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
    if (!metadata().contains(kMembersKey)) return;
    for (MemberFile& member : members_in({std::exchange(contents_.tensors, {}), metadata()}))
      members_.push_back({std::move(member), *this});
  } catch (const std::exception&) {
    throw InputError(fmt::format("{}: its metadata is damaged", name_));
  }
}

WeightsFile::WeightsFile(MemberFile member, const WeightsFile& ensemble)
    : name_(ensemble.name_),
      contents_(std::move(member.contents)),
      layers_(metadata().at("layers")),
      schema_(ensemble.schema_),
      share_(member.share) {}

std::vector<std::pair<const WeightsFile&, double>> WeightsFile::members() const {
  std::vector<std::pair<const WeightsFile&, double>> all;
  for (const WeightsFile& member : is_ensemble() ? std::span(members_) : std::span(this, 1))
    all.emplace_back(member, member.share_);
  return all;
}

const WeightsFile& WeightsFile::first_with_share() const {
  return is_ensemble()
             ? *std::ranges::find_if(members_, [](const WeightsFile& one) { return one.share_ > 0; })
             : *this;
}

bool WeightsFile::has_parameters() const { return !layer_names(contents_).empty(); }

InputRules WeightsFile::bins(const Schema& schema) const {
  const auto damaged = [this] {
    return InputError(name_ + ": its bins are damaged, or are for other columns");
  };
  std::vector<std::span<const double>> fields;
  for (const char* key : kBinTensors) {
    if (!contents_.tensors.contains(key))
      throw InputError(fmt::format("{}: lacks the tensor '{}' of the model's bins", name_, key));
    fields.emplace_back(contents_.tensors.at(key).values);
    const auto is_float = [](double value) { return std::abs(value) <= InputRule().high; };
    if (fields.back().size() != fields[0].size() || !std::ranges::all_of(fields.back(), is_float))
      throw damaged();
  }
  InputRules rules;
  std::int32_t source = -1;
  for (std::size_t i = 0; i < fields[0].size(); ++i) {
    const auto field = [&](int which) { return static_cast<float>(fields[which][i]); };
    source += static_cast<int>(i == 0 || fields[0][i] != source);
    const InputRule& rule = rules.emplace_back(InputRule{source, field(1), field(2), field(3), field(4)});
    if (fields[0][i] != source || rule.slope <= 0 || rule.low > rule.high) throw damaged();
  }
  if (source + 1 != schema.shape.size()) throw damaged();
  return rules;
}

// That of the one layer whose outputs no other takes, or else of the last by name.
int WeightsFile::outputs() const {
  if (is_ensemble()) return first_with_share().outputs();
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
  if (model.has_bins()) keys.insert(keys.end(), kBinTensors.begin(), kBinTensors.end());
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
  if (!parameters.empty()) add_tensors(file, "", model, parameters);
  for (const InputRule& rule : model.expansion->of_bins) {
    const std::array<double, kBinTensors.size()> fields{1.0 * rule.source, rule.zero, rule.slope, rule.low,
                                                        rule.high};
    for (std::size_t i = 0; i < fields.size(); ++i) {
      StoredTensor& tensor = file.tensors[kBinTensors.at(i)];
      tensor.values.push_back(fields.at(i));
      tensor.shape = {std::ssize(tensor.values)};
    }
  }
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
