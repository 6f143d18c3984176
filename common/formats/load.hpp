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
  std::string validation_path{};
};

struct TrainingData {
  Dataset train;
  Dataset test;  // with the same classes as `train`
  Notes notes;
  std::optional<Dataset> validation{};
};

TrainingData load_training_data(const DataRequest& request);

struct TestData {
  Dataset data;
  bool is_test_split = false;  // else it is all that the path holds
};

TestData load_test_data(const std::string& path, const ReadOptions& options, Notes& notes);

// Throws InputError if there is nothing of that name.
Path resolve_data_path(const std::string& name);

}  // namespace nnladder
