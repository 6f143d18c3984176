// The files that a trained network is asked about.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/formats/weights_file.hpp"

namespace nnladder {

struct InputRequest {
  std::vector<std::string> paths;  // pictures, folders of them, or files of samples
  std::string label;               // a table's column to leave out
  bool raw = false;                // only resize pictures
};

// Samples that go through the network together.
struct InputGroup {
  Dataset data;
  std::vector<std::string> sources;  // a picture for each sample, or one file for all
  bool pictures = false;

  std::string name_of(int sample) const;  // "seven.png", or "test.csv:3"
};

// Without a schema, pictures become digits and everything else stays as it is read.
std::vector<InputGroup> read_inputs(const InputRequest& request, const std::optional<Schema>& schema);

// The test split, or everything if there is none, with the targets that these weights predict.
Dataset read_labelled(const std::string& path, const std::string& label, const WeightsFile& file);

// An InputError names the group.
void conform(std::vector<InputGroup>& groups, const Schema& schema);

}  // namespace nnladder
