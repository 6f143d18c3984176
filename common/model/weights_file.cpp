#include "common/model/weights_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/error.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

using nlohmann::json;

constexpr const char* kVersionKey = "nnladder_format";
constexpr const char* kVersion = "1";

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

Shape parse_shape(const std::string& text) {
  const auto sides = json::parse(text).get<std::array<int, 3>>();
  if (std::ranges::min(sides) < 1 || 1.0 * sides[0] * sides[1] * sides[2] > limits::kValuesPerSample) {
    throw std::out_of_range("input shape");
  }
  return {sides[0], sides[1], sides[2]};
}

}  // namespace

WeightsFile::WeightsFile(const Path& path)
    : name_(path.string()), contents_(parse_safetensors(read_file(path), name_)) {
  const std::map<std::string, std::string>& metadata = contents_.metadata;
  if (!metadata.contains(kVersionKey)) return;
  if (metadata.at(kVersionKey) != kVersion) {
    throw InputError(fmt::format("{}: has format version {}, which needs a newer nnladder", name_,
                                 metadata.at(kVersionKey)));
  }
  try {
    layers_ = metadata.at("layers");
    input_ = parse_shape(metadata.at("input_shape"));
    json::parse(metadata.at("classes")).get_to(classes_);
  } catch (const std::exception&) {
    throw InputError(fmt::format("{}: its metadata is damaged", name_));
  }
}

std::vector<double> WeightsFile::parameters(const Model& model) const {
  const std::vector<Tensor> wanted = model.tensors();
  std::vector<double> values;
  for (const Tensor& tensor : wanted) {
    const auto found = contents_.tensors.find(tensor.name);
    if (found == contents_.tensors.end()) {
      throw InputError(
          fmt::format("{}: lacks the tensor '{}' of the model {}", name_, tensor.name, model.text()));
    }
    const StoredTensor& stored = found->second;
    if (stored.shape != tensor.shape) {
      throw InputError(fmt::format("{}: tensor '{}' is [{}], but the model needs [{}]", name_, tensor.name,
                                   fmt::join(stored.shape, ", "), fmt::join(tensor.shape, ", ")));
    }
    if (!all_finite(stored.values)) {
      throw InputError(fmt::format("{}: tensor '{}' holds NaN or infinity", name_, tensor.name));
    }
    values.insert(values.end(), stored.values.begin(), stored.values.end());
  }
  for (const auto& [key, stored] : contents_.tensors) {
    if (std::ranges::find(wanted, key, &Tensor::name) == wanted.end()) {
      throw InputError(
          fmt::format("{}: the model {} has no place for the tensor '{}'", name_, model.text(), key));
    }
  }
  return values;
}

void save_weights(const Path& path, const Model& model, const std::vector<double>& parameters,
                  const std::vector<std::string>& classes, bool as_f64) {
  if (!all_finite(parameters)) {
    throw std::runtime_error(
        fmt::format("the weights hold NaN or infinity; {} was not written", path.string()));
  }
  const Shape& input = model.input();
  Safetensors file;
  file.metadata = {{"format", "pt"},
                   {kVersionKey, kVersion},
                   {"layers", model.text()},
                   {"input_shape", json{input.channels, input.height, input.width}.dump()},
                   {"classes", json(classes).dump(-1, ' ', false, json::error_handler_t::replace)}};
  for (const Tensor& tensor : model.tensors()) {
    const double* first = &parameters[tensor.offset];
    file.tensors[tensor.name] = {tensor.shape, {first, first + tensor.size}};
  }
  write_file_atomically(path, serialize(file, as_f64));
}

}  // namespace nnladder
