#include "common/formats/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {

// These member names are the file format's keys: renaming one needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, means, deviations)

namespace {

using nlohmann::json;

constexpr const char* kVersionKey = "nnladder_format";
constexpr int kNewestVersion = 1;  // every version from 1 to this one can be read

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

std::string dump(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

// Throws something if it is damaged.
Schema parse_schema(const std::map<std::string, std::string>& metadata) {
  const auto sides = json::parse(metadata.at("input_shape")).get<std::array<int, 3>>();
  const json normalization = json::parse(metadata.at("normalization"));
  const json columns = json::parse(metadata.at("columns"));
  const Schema schema{{sides[0], sides[1], sides[2]}, normalization.at("bytes"),
                      normalization.at("digits"),     json::parse(metadata.at("classes")),
                      columns.at("features"),         columns.at("target"),
                      normalization.at("features"),   normalization.at("targets")};
  const auto sound = [](const Scaling& scaling) { return scaling.means.size() == scaling.deviations.size(); };
  if (std::ranges::min(sides) < 1 || 1.0 * sides[0] * sides[1] * sides[2] > limits::kValuesPerSample ||
      !sound(schema.features) || !sound(schema.targets)) {
    throw std::out_of_range("schema");
  }
  return schema;
}

}  // namespace

WeightsFile::WeightsFile(std::span<const std::uint8_t> bytes, std::string name)
    : name_(std::move(name)), contents_(parse_safetensors(bytes, name_)) {
  if (!metadata().contains(kVersionKey)) return;
  const int version = parse_number<int>(metadata().at(kVersionKey)).value_or(0);
  if (version > kNewestVersion) {
    throw InputError(fmt::format("{}: has format version {}, which needs a newer nnladder", name_, version));
  }
  try {
    if (version < 1) throw std::out_of_range("version");
    layers_ = metadata().at("layers");
    schema_ = parse_schema(metadata());
  } catch (const std::exception&) {
    throw InputError(fmt::format("{}: its metadata is damaged", name_));
  }
}

int WeightsFile::outputs() const {
  int last = -1;
  std::size_t width = 0;
  for (const auto& [key, tensor] : contents_.tensors) {
    const int index = key.ends_with(".bias") ? parse_number<int>(split(key, '.').front()).value_or(-1) : -1;
    if (index <= last) continue;
    last = index;
    width = tensor.values.size();
  }
  if (width == 0)
    throw InputError(
        fmt::format("{}: has no tensor such as '1.bias'; save an nn.Sequential's state_dict", name_));
  return static_cast<int>(width);
}

std::vector<double> WeightsFile::values(const std::string& prefix, const Model& model) const {
  std::vector<double> values;
  for (const Tensor& tensor : model.tensors()) {
    const std::string key = prefix + tensor.name;
    const auto found = contents_.tensors.find(key);
    if (found == contents_.tensors.end()) {
      throw InputError(fmt::format(
          "{}: lacks the tensor '{}' of the model {} (a Flatten counts before the first dense layer)", name_,
          key, model.text()));
    }
    const StoredTensor& stored = found->second;
    if (stored.shape != tensor.shape) {
      throw InputError(fmt::format("{}: tensor '{}' is [{}], but the model needs [{}]", name_, key,
                                   fmt::join(stored.shape, ", "), fmt::join(tensor.shape, ", ")));
    }
    if (!all_finite(stored.values))
      throw InputError(fmt::format("{}: tensor '{}' holds NaN or infinity", name_, key));
    values.insert(values.end(), stored.values.begin(), stored.values.end());
  }
  return values;
}

std::vector<double> WeightsFile::parameters(const Model& model) const {
  std::vector<double> parameters = values("", model);
  const std::vector<Tensor> wanted = model.tensors();
  for (const auto& [key, stored] : contents_.tensors) {
    if (!key.starts_with("optimizer.") && std::ranges::find(wanted, key, &Tensor::name) == wanted.end()) {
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
  file.metadata = {{"format", "pt"},
                   {kVersionKey, std::to_string(kNewestVersion)},
                   {"layers", model.text()},
                   {"input_shape", dump({schema.shape.channels, schema.shape.height, schema.shape.width})},
                   {"classes", dump(schema.classes)},
                   {"columns", dump({{"features", schema.column_names}, {"target", schema.target_name}})},
                   {"normalization", dump({{"bytes", schema.bytes},
                                           {"digits", schema.digits},
                                           {"features", schema.features},
                                           {"targets", schema.targets}})}};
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
