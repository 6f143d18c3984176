#include "common/data/fit_schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/data/pixel_facts.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

constexpr double kPresetContrast = 1.0 / 3;  // about the deviation of MNIST's pixels, and of its relatives'
constexpr std::size_t kMostCategories = 256;

// Of each column of rows that are `width` long.
template <class Container>
Scaling measure(const Container& values, std::size_t width) {
  std::vector<Moments> moments(values.empty() ? 0 : width);
  for (std::size_t first = 0; first < values.size(); first += width) {
    for (std::size_t c = 0; c < width; ++c) moments[c].add(values[first + c]);
  }
  Scaling scaling;
  for (const Moments& column : moments) column.append_to(scaling);
  return scaling;
}

// Those that the rows use, in sorted order.
std::vector<std::string> categories_of(const Column& column, Notes& notes) {
  std::vector<int> counts(column.words.size());
  for (const std::int32_t code : column.codes) {
    if (code >= 0) ++counts[code];
  }
  std::vector<int> codes(counts.size());
  std::iota(codes.begin(), codes.end(), 0);
  std::erase_if(codes, [&](int code) { return counts[code] == 0; });
  if (codes.size() > kMostCategories) {
    notes.emplace_back(fmt::format("column {} has {} categories; only the {} most common are told apart",
                                   title_of(column.name, column.position), codes.size(), kMostCategories));
    std::ranges::stable_sort(codes, std::greater{}, [&](int code) { return counts[code]; });
    codes.resize(kMostCategories);
  }
  std::vector<std::string> categories(codes.size());
  std::ranges::transform(codes, categories.begin(), [&](int code) { return column.words[code]; });
  std::ranges::sort(categories);
  return categories;
}

// A placeholder such as -3.4e38 would scale all the real values to nothing.
void note_dominant_value(const Column& column, double mean, double deviation, Notes& notes) {
  const auto rows = static_cast<double>(column.numbers.size() - column.missing());
  const auto far = std::ranges::find_if(column.numbers, [&](double value) {
    return std::pow((value - mean) / deviation, 2) > 0.9999 * (rows - 1);
  });
  if (far == column.numbers.end() || column.distinct() < 10) return;
  notes.emplace_back(fmt::format(
      "column {} holds {:g}, which drowns its other values; empty that cell if it stands for a gap",
      title_of(column.name, column.position), *far));
}

void fit_columns(const Table& table, Schema& schema, Notes& notes) {
  Scaling& scaling = schema.features;
  for (std::size_t c = 0; c < table.columns.size(); ++c) {
    const Column& column = table.columns[c];
    InputColumn& input = schema.columns[c];
    const std::size_t end = scaling.means.size();
    input.flags_gaps = column.missing() > 0;
    if (column.is_text()) {
      input.categories = categories_of(column, notes);
    } else {
      Moments moments;
      for (const double value : column.numbers) moments.add(value);
      moments.append_to(scaling);
      note_dominant_value(column, scaling.means.back(), scaling.deviations.back(), notes);
    }
    if (end + input.inputs() > limits::kValuesPerSample)
      throw InputError(
          fmt::format("the columns make more than the limit of {} inputs", limits::kValuesPerSample));
    scaling.means.resize(end + input.inputs(), 0);  // indicators stay 0 and 1
    scaling.deviations.resize(scaling.means.size(), 1);
  }
  schema.shape = {static_cast<int>(scaling.means.size()), 1, 1};
}

// Prepared as MNIST's digits were: of their size, and with an empty margin.
bool holds_digits(const Dataset& data, const PixelFacts& facts) {
  const double edge = facts.edge_sum / data.count / (4 * kDigitShape.width);
  return data.shape == kDigitShape && edge - facts.range.low < (facts.range.high - facts.range.low) / 255;
}

void fit_byte_pictures(const PixelFacts& facts, bool for_preset, Schema& schema, Notes& notes) {
  const bool like_mnist = facts.deviation >= 0.2 && facts.deviation <= 0.45 && facts.mean <= facts.deviation;
  if (like_mnist || facts.deviation == 0) return;
  if (for_preset) {
    schema.features = {{facts.mean}, {facts.deviation / kPresetContrast}};
  } else if (constexpr double kFaint = 0.1; facts.deviation < kFaint) {
    notes.push_back(
        fmt::format(
            "a list of layers only divides pixels by 255, and these, from {} to {}, then barely vary; "
            "use a preset, or ",
            facts.range.low, facts.range.high) +
        setting("normalize") + fmt::format(" {:.3g},{:.3g}", facts.mean, facts.deviation));
  }
}

void fit_real_pictures(const PixelFacts& facts, bool for_preset, Schema& schema) {
  for (const Moments& channel : facts.channels) channel.append_to(schema.features);
  for (double& deviation : schema.features.deviations) deviation /= for_preset ? kPresetContrast : 1;
}

void fit_pictures(const Dataset& train, bool for_preset, Schema& schema, Notes& notes) {
  const PixelFacts facts = pixel_facts(train);
  schema.digits = holds_digits(train, facts);
  const bool as_in_files =
      facts.range.low >= 0 && facts.range.high <= 255 && facts.range.high - facts.range.low >= 128;
  if (!as_in_files && !train.from_picture_files && facts.range.high > facts.range.low)
    schema.range = facts.range;
  schema.bytes ? fit_byte_pictures(facts, for_preset, schema, notes)
               : fit_real_pictures(facts, for_preset, schema);
}

Schema unfitted(const Dataset& data) {
  Schema schema;
  schema.shape = data.shape;
  schema.bytes = !data.bytes.empty();
  schema.classes = data.classes;
  schema.target_name = data.target_name;
  schema.file_width = data.table.file_width;
  schema.label_positions = data.table.label_positions;
  for (const Column& column : data.table.columns)
    schema.columns.push_back({column.name, column.position, column.is_text()});
  return schema;
}

}  // namespace

Schema schema_of(const Dataset& data) {
  Schema schema = unfitted(data);
  schema.digits = schema.bytes && data.shape == kDigitShape && holds_digits(data, pixel_facts(data));
  return schema;
}

Schema fit_schema(const Dataset& train, bool for_preset, Notes& notes) {
  Schema schema = unfitted(train);
  if (schema.bytes || !train.shape.is_vector()) {
    fit_pictures(train, for_preset, schema, notes);
  } else if (!schema.columns.empty()) {
    fit_columns(train.table, schema, notes);
  } else {
    schema.features = measure(train.floats, train.shape.channels);
  }
  schema.targets = train.table.targets.empty() ? measure(train.targets, train.target_width)
                                               : measure(train.table.targets, train.target_width);
  return schema;
}

void normalize_as(Schema& schema, const std::vector<double>& values) {
  const std::size_t groups = values.size() / 2;
  if (!schema.bytes && schema.shape.is_vector())
    throw InputError(setting("normalize") + " is for pictures, and this is a table");
  if (values.size() % 2 != 0 || (groups != 1 && groups != static_cast<std::size_t>(schema.shape.channels)) ||
      !std::ranges::all_of(values, [](double value) { return std::isfinite(value); }) ||
      *std::min_element(values.begin() + groups, values.end()) <= 0) {
    throw InputError(
        setting("normalize") +
        fmt::format(" takes a mean and a deviation above 0, or {0} means and then {0} deviations",
                    schema.shape.channels));
  }
  schema.features = {{values.begin(), values.begin() + groups}, {values.begin() + groups, values.end()}};
  if (!schema.bytes || groups == 1) return;
  schema.bytes = false;  // only floats can have a scale for each channel
  for (std::size_t i = 0; i < groups; ++i) {
    schema.features.means[i] *= 255;
    schema.features.deviations[i] *= 255;
  }
}

}  // namespace nnladder
