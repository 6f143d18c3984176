// The preprocessor: what a model remembers of its training rows, in order to read new data the same way.
#pragma once

#include <algorithm>
#include <array>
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

// The deviation of an input that never varied in training, whose weights have learned nothing. It scales any
// value to 0.
constexpr double kMuted = 1e300;

// How one column of a table becomes inputs. A number is one input, in which a gap becomes the mean. A date is
// that, and then an input for each hour, weekday and month in `calendar`. Text is an input for each category,
// all zero for an unknown one. After any of these, one more may be 1 for a gap.
struct InputColumn {
  std::string name;
  int position = 0;
  bool is_text = false;
  std::vector<std::string> categories{};
  bool flags_gaps = false;
  bool is_date = false;
  std::array<std::vector<int>, 3> calendar{};  // in the order of a CalendarPlace
  Notation notation{};
  bool matches_spellings = true;  // else a category must be written exactly so

  int inputs() const {
    const std::size_t own = is_text ? categories.size() : 1;
    return static_cast<int>(own + calendar[0].size() + calendar[1].size() + calendar[2].size() + flags_gaps);
  }
  // A category, or a part of the calendar, is stored as one number. A gap in text is one more category.
  int stored_values() const {
    return is_text ? 1
                   : 1 + flags_gaps + static_cast<int>(std::ranges::count_if(calendar, [](const auto& seen) {
                       return !seen.empty();
                     }));
  }
  bool is_plain() const { return !is_text && inputs() == 1; }
};

// What a column held in training. Text has only the share of gaps.
struct ColumnSummary {
  double low = 0;
  double high = 0;
  double typical = 0;  // the median magnitude
  double gap_share = 0;
};

struct PixelRange {
  double low = 0;
  double high = 255;
};

// Each is the one before, with more care.
enum class HoldOutRule : std::uint8_t { kAtRandom, kByClass, kCopiesTogether };
constexpr std::array<std::string_view, 3> names_of(HoldOutRule /*any*/) {
  return {"at-random", "by-class", "copies-together"};
}

// How the training data was read and split. A run can resume only on the very same samples, so a model keeps
// the conventions that it was trained under.
struct Conventions {
  HoldOutRule hold_out = HoldOutRule::kCopiesTogether;
  bool keeps_doubles = true;        // until they are scaled
  bool turns_emnist_tables = true;  // upright
  bool keeps_light_strokes = true;  // on a transparent ground
  bool checksums_one_hot = false;   // a table's inputs, and not its rows as they are stored

  bool operator==(const Conventions&) const = default;
};

constexpr Shape kDigitShape{1, 28, 28};

struct Schema {
  Shape shape;          // of the model's input, before any bins
  bool bytes = true;    // they are divided by 255 before `features` applies, which then has one entry at most
  bool digits = false;  // the pictures were prepared as MNIST's digits were
  std::vector<std::string> classes;
  std::vector<InputColumn> columns;  // empty unless it reads a table
  std::string target_name;
  Scaling features;
  Scaling targets;

  std::vector<ColumnSummary> summaries;  // of each column or value of a row, if it was fitted to rows
  std::optional<PixelRange> range;       // of pixels that are on another scale than a picture file's
  bool sixteen_bits = false;             // it takes such a picture file's own values, and not bytes
  bool test_flip = false;                // these two are the TestViews of its predictions
  int test_shift = 0;
  int file_width = 0;  // as in Table, for files without a header; 0 if unknown
  std::vector<int> label_positions;
  Conventions conventions;

  bool is_plain() const;       // whether each value of a sample is one input
  Shape raw_shape() const;     // of a sample before it is encoded
  Shape stored_shape() const;  // and after; see table_encoder.hpp
  // In the training table without its label, but with the columns that were left out.
  int place_among_features(const InputColumn& column) const;
};

ByteScale byte_scale_of(const Schema& schema);

}  // namespace nnladder
