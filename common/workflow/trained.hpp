// A trained network: what a weights file holds.
#pragma once

#include <string>
#include <vector>

#include "common/formats/weights_file.hpp"

namespace nnladder {

struct Answer {
  std::string label;           // empty for real-valued targets
  double probability = 0;      // of that label
  std::vector<double> values;  // the logits, or the predictions in the targets' own units

  bool is_finite() const;
};

struct TrainedNetwork {
  Model model;
  Schema schema;
  std::vector<double> parameters;
  bool fp64 = false;  // whether to save them so

  // A file without our metadata needs `layers`, and is taken to read data like `example`, scaled by
  // `normalize`.
  static TrainedNetwork from(const WeightsFile& file, const std::string& layers, const Dataset& example,
                             const std::vector<double>& normalize = {});
  void save(const Path& path) const;

  bool has_classes() const { return !schema.classes.empty(); }
  Answer answer(const double* logits) const;                      // of one sample
  std::vector<double> probabilities(const double* logits) const;  // of each class
};

// The model that `layers` names, or else the file. A preset ends in `outputs` units.
Model model_for(const std::string& layers, const WeightsFile* weights, const Shape& input, int outputs);

bool needs_pictures(const std::string& layers);

// A file's own preprocessor. Throws InputError if `normalize` asks for another scaling.
Schema with_own_scaling(Schema saved, const std::vector<double>& normalize, const std::string& file);

}  // namespace nnladder
