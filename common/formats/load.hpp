// From a path to samples, whatever the format.
#pragma once

#include <string>

#include "common/file.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

struct DataRequest {
  std::string path = "mnist";  // "mnist" is the copy that ships with nnladder
  std::string test_path;       // empty: the test split of `path`, or else a hold-out
  ReadOptions reading{};
};

struct TrainingData {
  Dataset train;
  Dataset test;  // with the same classes as `train`
  Notes notes;
};

TrainingData load_training_data(const DataRequest& request);

// The path's test split, or all of it if it has only one.
Dataset load_test_data(const std::string& path, const ReadOptions& options);

}  // namespace nnladder
