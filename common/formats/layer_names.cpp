#include "common/formats/layer_names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr std::string_view kWeight = ".weight";

std::string without_digits(std::string name) {
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

}  // namespace

std::vector<std::string> layer_names(const Safetensors& file) {
  std::vector<std::string> names;
  for (const auto& [key, tensor] : file.tensors) {
    if (key.ends_with(kWeight) && !key.starts_with("optimizer."))
      names.push_back(key.substr(0, key.size() - kWeight.size()));
  }
  std::ranges::sort(
      names, [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return names;
}

std::vector<std::string> match_tensors(const Safetensors& file, const Model& model,
                                       const std::string& where) {
  std::vector<std::string> unused = layer_names(file);
  std::vector<std::string> matched;
  std::string layer;  // the file's name for the one at hand, whose weight comes first
  for (const Tensor& tensor : model.tensors()) {
    if (!tensor.name.ends_with(kWeight)) {
      matched.push_back(layer + tensor.name.substr(tensor.name.rfind('.')));
      continue;
    }
    std::vector<std::string> fitting = unused;
    std::erase_if(fitting, [&](const std::string& name) {
      return file.tensors.at(name + ".weight").shape != tensor.shape;
    });
    if (fitting.empty()) {
      std::vector<std::string> others;
      others.reserve(unused.size());
      for (const std::string& name : unused)
        others.push_back(fmt::format("'{}.weight' is [{}]", name,
                                     fmt::join(file.tensors.at(name + ".weight").shape, ", ")));
      throw InputError(fmt::format("{}: lacks the tensor '{}' of the model {}, and any other of [{}]; {}",
                                   where, tensor.name, model.text(), fmt::join(tensor.shape, ", "),
                                   others.empty() ? "it has no more layers" : describe_list(others)));
    }
    if (!std::ranges::all_of(fitting, [&](const std::string& name) {
          return without_digits(name) == without_digits(fitting.front());
        })) {
      throw InputError(fmt::format(
          "{}: the layers {} have the same shape, so their order is ambiguous; number them, as fc1 and fc2",
          where, describe_list(fitting)));
    }
    layer = fitting.front();
    matched.push_back(layer + ".weight");
    std::erase(unused, layer);
  }
  return matched;
}

}  // namespace nnladder
