// A trained network: what a weights file holds.
#pragma once

#include <string>
#include <vector>

#include "common/formats/weights_file.hpp"
#include "common/train/mixing.hpp"

namespace nnladder {

struct Answer {
  std::string label;           // empty for real-valued targets
  double probability = 0;      // of that label
  std::vector<double> values;  // the logits, or the predictions in the targets' own units

  bool is_finite() const;
};

struct TrainedNetwork {
  Schema schema;
  std::vector<TrainedMember> members;  // one, unless it is an ensemble
  bool fp64 = false;                   // whether to save them so

  // A file without our metadata needs `layers`, and is taken to read data like `example`, scaled by
  // `normalize`.
  static TrainedNetwork from(const WeightsFile& file, const std::string& layers, const Dataset& example,
                             const std::vector<double>& normalize = {});
  Safetensors contents() const;
  void save(const Path& path) const { save_contents(path, contents(), fp64); }

  const Model& model() const { return members.front().model; }  // the others have its inputs and outputs
  bool has_classes() const { return !schema.classes.empty(); }
  Answer answer(const double* logits) const;                      // of one sample
  std::vector<double> probabilities(const double* logits) const;  // of each class
};

// A file's own preprocessor. Throws InputError if `normalize` asks for another scaling.
Schema with_own_scaling(Schema saved, const std::vector<double>& normalize, const std::string& file);

}  // namespace nnladder
