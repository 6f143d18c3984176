// Weights as safetensors that PyTorch's nn.Sequential loads as they are. docs/checkpoints.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/schema.hpp"
#include "common/formats/ensemble_file.hpp"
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

  // An ensemble's metadata is its first member's, but its tensors are only in the members' own files. Each
  // comes with its share. Any other file is its own only member.
  bool is_ensemble() const { return !members_.empty(); }
  std::vector<std::pair<const WeightsFile&, double>> members() const;
  const WeightsFile& first_with_share() const;

  // The width of the last layer.
  int outputs() const;

  // The rules of a leading binsN. Throws InputError unless they are sound for that schema's inputs.
  InputRules bins(const Schema& schema) const;

  bool has_parameters() const;  // a checkpoint's member that has not begun has none
  // In the model's flat order. Throws InputError unless the file holds exactly the model's tensors; one
  // from PyTorch may lack a bias, or have one before batch norm.
  std::vector<double> parameters(const Model& model) const;
  // Of the tensors that are named like the model's, after a prefix.
  std::vector<double> values(const std::string& prefix, const Model& model) const;

 private:
  WeightsFile(MemberFile member, const WeightsFile& ensemble);

  std::vector<double> values(const std::vector<std::string>& keys, const Model& model) const;

  std::string name_;
  Safetensors contents_;
  std::string layers_;
  std::optional<Schema> schema_;
  std::vector<WeightsFile> members_;
  double share_ = 1;
};

// Without parameters, it holds only the layers and their bins.
Safetensors weights_contents(const Model& model, const Schema& schema, const std::vector<double>& parameters);
void add_tensors(Safetensors& file, const std::string& prefix, const Model& model,
                 const std::vector<double>& values);

// Atomically. Throws Divergence, and writes nothing, if a value is not finite.
void save_contents(const Path& path, const Safetensors& file, bool as_f64);

}  // namespace nnladder
