// The files that a trained network is asked about.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/formats/load.hpp"
#include "common/formats/weights_file.hpp"

namespace nnladder {

struct InputRequest {
  std::vector<std::string> paths;  // pictures, folders of them, or files of samples
  std::string label;               // a table's column to leave out
  bool raw = false;                // only resize pictures
  std::string id{};                // a table's column that names its rows
  Overrides overrides{};
};

// Samples that go through the network together.
struct InputGroup {
  Dataset data;
  std::string path;

  std::string name_of(int sample) const;  // "seven.png", "test.csv:3", or the row's identifier
};

// Without a schema, pictures become digits and everything else stays as it is read.
std::vector<InputGroup> read_inputs(const InputRequest& request, const std::optional<Schema>& schema,
                                    Notes& notes);

// The test split, or everything if there is none, with the targets that a network of that many outputs
// predicts. Pictures are prepared as read_inputs prepares them.
TestData read_labelled(const InputRequest& request, const std::optional<Schema>& schema, int outputs,
                       Notes& notes);

// The same for a weights file, which may be PyTorch's with these `layers`.
TestData read_labelled(const InputRequest& request, const WeightsFile& file, const std::string& layers,
                       Notes& notes);

// Conforms samples, and notes how they differ from those that the model was trained on.
void conform_input(Dataset& data, const Schema& schema, Notes& notes);
// The same for each group, which an InputError names.
void conform(std::vector<InputGroup>& groups, const Schema& schema, Notes& notes);

}  // namespace nnladder
