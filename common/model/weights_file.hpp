// Weights as safetensors that PyTorch's nn.Sequential loads as they are. docs/weights.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/model/model.hpp"
#include "common/model/safetensors.hpp"

namespace nnladder {

class WeightsFile {
 public:
  explicit WeightsFile(const Path& path);

  // What the metadata says. A file from PyTorch has none.
  const std::optional<std::string>& layers() const { return layers_; }
  const std::optional<Shape>& input() const { return input_; }
  const std::vector<std::string>& classes() const { return classes_; }

  // In the model's flat order. Throws InputError unless the file holds exactly the model's tensors.
  std::vector<double> parameters(const Model& model) const;

 private:
  std::string name_;
  Safetensors contents_;
  std::optional<std::string> layers_;
  std::optional<Shape> input_;
  std::vector<std::string> classes_;
};

void save_weights(const Path& path, const Model& model, const std::vector<double>& parameters,
                  const std::vector<std::string>& classes, bool as_f64);

}  // namespace nnladder
