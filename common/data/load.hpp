// From a path to samples, whatever the format.
#pragma once

#include <string>

#include "common/data/splits.hpp"
#include "common/file.hpp"

namespace nnladder {

struct DataRequest {
  std::string path = "mnist";  // "mnist" is the copy that ships with nnladder
  std::string test_path;       // empty: the test split of `path`, or else a hold-out
};

struct TrainingData {
  Dataset train;
  Dataset test;  // the same shape and classes as `train`
  std::vector<std::string> notes;
};

TrainingData load_training_data(const DataRequest& request);

}  // namespace nnladder
