// The preprocessor: what a model remembers of its training rows, in order to read new data the same way.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder {

// value -> (value - mean) / deviation, for each input or channel. Empty: no change.
struct Scaling {
  std::vector<double> means;
  std::vector<double> deviations;

  bool operator==(const Scaling&) const = default;
};

// How one column of a table becomes inputs. A number is one input, in which a gap becomes the mean. Text is
// an input for each category, all zero for an unknown one. After either, one more may be 1 for a gap.
struct InputColumn {
  std::string name;
  int position = 0;
  bool is_text = false;
  std::vector<std::string> categories{};
  bool flags_gaps = false;

  int inputs() const {
    return (is_text ? static_cast<int>(categories.size()) : 1) + static_cast<int>(flags_gaps);
  }
  bool is_plain() const { return !is_text && !flags_gaps; }
};

struct PixelRange {
  double low = 0;
  double high = 255;
};

constexpr Shape kDigitShape{1, 28, 28};

struct Schema {
  Shape shape;          // of the model's input
  bool bytes = true;    // they are divided by 255 before `features` applies, which then has one entry at most
  bool digits = false;  // the pictures were prepared as MNIST's digits were
  std::vector<std::string> classes;
  std::vector<InputColumn> columns;  // empty unless it reads a table
  std::string target_name;
  Scaling features;
  Scaling targets;

  std::optional<PixelRange> range;  // of pixels that are on another scale than a picture file's
  int file_width = 0;               // as in Table, for files without a header; 0 if unknown
  std::vector<int> label_positions;
  bool first_release = false;  // which rounded cells to floats before scaling them, and held out at random

  bool is_plain() const;    // whether each value of a sample is one input
  Shape raw_shape() const;  // of a sample before it is encoded
};

// Makes data as it was read into what the model takes. Throws InputError if it is of another kind.
void conform(Dataset& data, const Schema& schema);
SharedDataset conformed(SharedDataset data, const Schema& schema);  // itself, if nothing has to change

ByteScale byte_scale_of(const Schema& schema);

// The samples of conformed data with a value so far from the training rows' that no answer means anything.
std::vector<int> far_samples(const Dataset& data, const Schema& schema);
std::string describe_far_samples(const Dataset& data, const std::vector<int>& far);

}  // namespace nnladder
