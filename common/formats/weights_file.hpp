// Weights as safetensors that PyTorch's nn.Sequential loads as they are. docs/checkpoints.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/schema.hpp"
#include "common/formats/safetensors.hpp"
#include "common/model/model.hpp"

namespace nnladder {

class WeightsFile {
 public:
  explicit WeightsFile(const Path& path) : WeightsFile(read_file(path), path.string()) {}
  WeightsFile(std::span<const std::uint8_t> bytes, std::string name);

  const std::string& name() const { return name_; }
  const std::map<std::string, std::string>& metadata() const { return contents_.metadata; }

  // A file from PyTorch has neither of these.
  const std::string& layers() const { return layers_; }
  const std::optional<Schema>& schema() const { return schema_; }

  // The width of the last layer.
  int outputs() const;

  // In the model's flat order. Throws InputError unless the file holds exactly the model's tensors; one
  // from PyTorch may lack a bias, or have one before batch norm.
  std::vector<double> parameters(const Model& model) const;
  // Of the tensors that are named like the model's, after a prefix.
  std::vector<double> values(const std::string& prefix, const Model& model) const;

 private:
  std::vector<double> values(const std::vector<std::string>& keys, const Model& model) const;

  std::string name_;
  Safetensors contents_;
  std::string layers_;
  std::optional<Schema> schema_;
};

Safetensors weights_contents(const Model& model, const Schema& schema, const std::vector<double>& parameters);
void add_tensors(Safetensors& file, const std::string& prefix, const Model& model,
                 const std::vector<double>& values);

// Atomically. Throws Divergence, and writes nothing, if a value is not finite.
void save_contents(const Path& path, const Safetensors& file, bool as_f64);

}  // namespace nnladder
