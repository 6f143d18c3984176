#include "common/data/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "common/data/classes.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

// Input i belongs to group i / run.
class Scaler {
 public:
  Scaler(const Scaling& scaling, std::size_t run, bool first_release)
      : scaling_(scaling), run_(run), rounds_(first_release) {}

  // A gap becomes the mean.
  float operator()(double value, std::size_t input) const {
    if (std::isnan(value)) return 0;
    if (rounds_) value = static_cast<float>(value);
    if (scaling_.means.empty()) return static_cast<float>(value);
    const std::size_t group = input / run_ % scaling_.means.size();
    return static_cast<float>((value - scaling_.means[group]) / scaling_.deviations[group]);
  }

 private:
  const Scaling& scaling_;
  std::size_t run_;
  bool rounds_;
};

// The data's column for each of the model's: by name if both have names, and else in order.
std::vector<const Column*> match_columns(const Table& table, const std::vector<InputColumn>& wanted) {
  std::vector<const Column*> matched;
  if (wanted.front().name.empty() || table.columns.front().name.empty()) {
    for (const Column& column : table.columns) matched.push_back(&column);
    return matched;
  }
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const Column& column : table.columns) names.push_back(column.name);
  const NameIndex index(names);
  for (const InputColumn& column : wanted) {
    const std::size_t next = matched.size();
    const std::optional<std::size_t> found =
        next < names.size() && names[next] == column.name ? next : index.find(column.name);
    if (!found)
      throw InputError(fmt::format("the data lacks the column '{}', which the model reads", column.name));
    matched.push_back(&table.columns[*found]);
  }
  return matched;
}

[[noreturn]] void refuse_text(const Column& column) {
  throw InputError(fmt::format("column {} has text or gaps, and this model takes only numbers there",
                               title_of(column.name, column.position)));
}

// Writes a column's inputs into each row of `out`, which are `size` apart and start as zeros.
void encode_text(const Column& column, const InputColumn& input, std::size_t size, float* out) {
  if (!column.is_text() && column.missing() < column.numbers.size())
    throw InputError(fmt::format("the model reads text in column {}, and this is numbers",
                                 title_of(input.name, input.position)));
  if (input.inputs() == 0) refuse_text(column);
  std::unordered_map<std::string, int> places;
  for (const std::string& category : input.categories)
    places.try_emplace(category, static_cast<int>(places.size()));
  std::vector<int> place_of_word;
  place_of_word.reserve(column.words.size());
  for (const std::string& word : column.words)
    place_of_word.push_back(places.contains(word) ? places[word] : -1);
  for (std::size_t row = 0; row < std::max(column.codes.size(), column.numbers.size()); ++row) {
    const int code = column.is_text() ? column.codes[row] : -1;
    if (code >= 0 && place_of_word[code] >= 0) out[row * size + place_of_word[code]] = 1;
    if (code < 0 && input.flags_gaps) out[row * size + input.categories.size()] = 1;
  }
}

void encode_table(Dataset& data, const Schema& schema) {
  const std::size_t size = schema.shape.size();
  const std::vector<InputColumn> plain(schema.columns.empty() ? size : 0);
  const std::vector<InputColumn>& inputs = schema.columns.empty() ? plain : schema.columns;
  const std::vector<const Column*> columns = match_columns(data.table, inputs);
  if (columns.size() != inputs.size())
    throw InputError(fmt::format("the model takes samples of {}, but these are {}",
                                 describe(schema.raw_shape()), columns.size()));

  const Scaling unscaled;
  const Scaler scale(schema.bytes ? unscaled : schema.features, size / schema.shape.channels,
                     schema.first_release);
  std::vector<float> floats(data.count * size);
  std::size_t first = 0;
  for (std::size_t c = 0; c < inputs.size(); first += inputs[c++].inputs()) {
    const Column& column = *columns[c];
    if (inputs[c].is_text) {
      encode_text(column, inputs[c], size, &floats[first]);
      continue;
    }
    if (column.is_text() || (column.missing() > 0 && (schema.bytes || schema.features.means.empty())))
      refuse_text(column);
    for (std::size_t row = 0; row < column.numbers.size(); ++row) {
      floats[row * size + first] = scale(column.numbers[row], first);
      if (inputs[c].flags_gaps)
        floats[row * size + first + 1] = static_cast<float>(std::isnan(column.numbers[row]));
    }
  }
  data.floats = std::move(floats);
  data.table.columns = {};
}

// An array for a model that reads a table with gaps.
void make_table(Dataset& data) {
  const Samples samples = data.samples();
  for (int c = 0; c < samples.features; ++c) {
    Column& column = data.table.columns.emplace_back(Column{"", c});
    for (std::size_t at = c; at < data.bytes.size() + data.floats.size(); at += samples.features)
      column.numbers.push_back(data.bytes.empty() ? data.floats[at] : data.bytes[at]);
  }
  data.bytes = {};
}

// What Scaler does, for values without gaps. Borrowed ones are left as they are, for their readers to scale.
void standardize(Dataset& data, const Shape& shape, const Scaling& scaling) {
  const std::size_t size = shape.size();
  for (std::size_t i = 0; i < size; ++i) {
    const std::size_t group = i / (size / shape.channels) % scaling.means.size();
    data.float_scale.means.push_back(scaling.means[group]);
    data.float_scale.deviations.push_back(scaling.deviations[group]);
  }
  if (data.floats.is_borrowed()) return;
  read_floats(data.samples(), 0, data.count, data.floats.edit().data(), 0);
  data.float_scale = {};
}

void scale_array(Dataset& data, const Schema& schema) {
  if (data.shape != schema.shape &&
      (data.shape.size() != schema.shape.size() || !(data.shape.is_vector() || schema.shape.is_vector()))) {
    throw InputError(fmt::format("the model takes samples of {}, but these are {}", describe(schema.shape),
                                 describe(data.shape)));
  }
  if (schema.bytes) return;
  if (!data.bytes.empty()) data.floats.edit().assign(data.bytes.begin(), data.bytes.end());
  data.bytes = {};
  if (!schema.features.means.empty()) standardize(data, schema.shape, schema.features);
}

void conform_targets(Dataset& data, const Schema& schema) {
  if (data.has_classes() == schema.classes.empty()) {
    throw InputError(data.has_classes()
                         ? "the model predicts real numbers, but the data has classes"
                         : "the model predicts classes, but the data's targets are real numbers");
  }
  if (data.has_classes()) return relabel(data, schema.classes);
  if (!schema.targets.means.empty() &&
      schema.targets.means.size() != static_cast<std::size_t>(data.target_width)) {
    throw InputError(fmt::format("the model predicts {} numbers, but the data has {}",
                                 schema.targets.means.size(), data.target_width));
  }
  const Scaler scale(schema.targets, 1, schema.first_release);
  const std::vector<double> exact = std::move(data.table.targets);
  for (std::size_t i = 0; i < data.targets.size(); ++i)
    data.targets[i] = scale(exact.empty() ? data.targets[i] : exact[i], i);
  data.target_units = schema.targets.deviations;
}

}  // namespace

bool Schema::is_plain() const { return std::ranges::all_of(columns, &InputColumn::is_plain); }

Shape Schema::raw_shape() const { return is_plain() ? shape : Shape{static_cast<int>(columns.size()), 1, 1}; }

ByteScale byte_scale_of(const Schema& schema) {
  if (!schema.bytes || schema.features.means.empty()) return {};
  const double deviation = schema.features.deviations.front();
  return {1 / (255 * deviation), -schema.features.means.front() / deviation};
}

void conform(Dataset& data, const Schema& schema) {
  if (data.table.columns.empty() && !schema.is_plain()) make_table(data);
  data.table.columns.empty() ? scale_array(data, schema) : encode_table(data, schema);
  data.shape = schema.shape;
  data.byte_scale = byte_scale_of(schema);
  if (schema.bytes && !data.floats.empty()) {
    if (!std::ranges::all_of(data.floats, is_byte))
      throw InputError("the model takes whole numbers from 0 to 255, and these are not");
    data.bytes.edit().assign(data.floats.begin(), data.floats.end());
    data.floats = {};
  }
  if (data.outputs() > 0) conform_targets(data, schema);  // else it is only input to predict
}

SharedDataset conformed(SharedDataset data, const Schema& schema) {
  const bool as_taken =
      schema.bytes && !data->bytes.empty() && data->shape == schema.shape && byte_scale_of(schema).is_plain();
  if (as_taken && data->has_classes() && data->classes == schema.classes) return data;
  Dataset changed = own(std::move(data));
  conform(changed, schema);
  return share(std::move(changed));
}

std::vector<int> far_samples(const Dataset& data, const Schema& schema) {
  constexpr float kDeviations = 1e6;
  std::vector<int> far;
  // Of the samples from number `sample` on. Returns the number of the next.
  const auto look_through = [&](std::span<const float> values, std::size_t width, int sample) {
    for (std::size_t first = 0; first < values.size(); first += width, ++sample) {
      int found = 0;  // counted, since a loop that leaves early does not compile to SIMD
      for (std::size_t i = first; i < first + width; ++i) found += std::abs(values[i]) < kDeviations ? 0 : 1;
      if (found > 0) far.push_back(sample);
    }
    return sample;
  };
  int next = 0;
  if (!schema.features.means.empty())
    for_each_piece(
        data, [&](std::span<const float> piece) { next = look_through(piece, data.shape.size(), next); });
  if (!schema.targets.means.empty()) look_through(data.targets, data.target_width, 0);
  std::ranges::sort(far);
  far.erase(std::ranges::unique(far).begin(), far.end());
  return far;
}

std::string describe_far_samples(const Dataset& data, const std::vector<int>& far) {
  std::vector<std::string> places(far.size());
  std::ranges::transform(far, places.begin(), [&](int sample) { return data.place_of(sample); });
  return describe_list(places) + ": a value is over a million standard deviations from the training rows'";
}

}  // namespace nnladder
