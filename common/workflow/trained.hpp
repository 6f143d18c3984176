// A weights file in use.
#pragma once

#include <string>
#include <vector>

#include "app/options.hpp"
#include "common/formats/weights_file.hpp"
#include "common/train/stage.hpp"

namespace nnladder {

struct Answer {
  std::string label;           // empty for real-valued targets
  double probability = 0;      // of that label
  std::vector<double> values;  // the logits, or the predictions in the targets' own units
};

struct Trained {
  Model model;
  Schema schema;
  std::vector<double> parameters;

  // A file without our metadata is taken to read data like `example` as it is.
  static Trained from(const WeightsFile& file, const std::string& model_flag, const Dataset& example);

  // [sample][output], of data that conforms to the schema.
  std::vector<double> logits(const Dataset& data, const Options& options, const Stages& stages) const;
  std::vector<Answer> answers(const std::vector<double>& logits) const;
  bool ends_in_softmax() const { return model.layers.back().kind == LayerKind::kSoftmax; }
};

}  // namespace nnladder
