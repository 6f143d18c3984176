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

// Value i belongs to group i / run % groups.
Scaling measure(const std::vector<float>& values, std::size_t groups, std::size_t run) {
  if (values.empty()) return {};
  Scaling scaling{std::vector<double>(groups), std::vector<double>(groups)};
  const double count = static_cast<double>(values.size()) / static_cast<double>(groups);
  for (std::size_t i = 0; i < values.size(); ++i) scaling.means[i / run % groups] += values[i];
  for (double& mean : scaling.means) mean /= count;
  for (std::size_t i = 0; i < values.size(); ++i) {
    scaling.deviations[i / run % groups] += std::pow(values[i] - scaling.means[i / run % groups], 2);
  }
  for (double& deviation : scaling.deviations) deviation = deviation > 0 ? std::sqrt(deviation / count) : 1;
  return scaling;
}

void apply(const Scaling& scaling, std::size_t run, std::vector<float>& values) {
  if (scaling.means.empty()) return;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t group = i / run % scaling.means.size();
    values[i] = static_cast<float>((values[i] - scaling.means[group]) / scaling.deviations[group]);
  }
}

// A table that was read without the schema may have its columns in another order.
void match_columns(Dataset& data, const std::vector<std::string>& names) {
  if (names.empty() || data.column_names.empty() || data.column_names == names) return;
  std::unordered_map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < data.column_names.size(); ++i) places.try_emplace(data.column_names[i], i);
  for (std::size_t i = 0; i < data.column_names.size(); ++i)
    places.try_emplace(lowercase(data.column_names[i]), i);
  std::vector<std::size_t> sources;
  for (const std::string& name : names) {
    const auto place = places.find(places.contains(name) ? name : lowercase(name));
    if (place == places.end())
      throw InputError(fmt::format("the data lacks the column '{}', which the model reads", name));
    sources.push_back(place->second);
  }
  std::vector<float> matched;
  matched.reserve(data.count * names.size());
  for (std::size_t row = 0; row < data.floats.size(); row += data.column_names.size()) {
    for (const std::size_t source : sources) matched.push_back(data.floats[row + source]);
  }
  if (names.size() != data.column_names.size()) data.shape = {static_cast<int>(names.size()), 1, 1};
  data.floats = std::move(matched);
  data.column_names = names;
}

}  // namespace

bool holds_digits(const Dataset& data) {
  if (data.shape != kDigitShape || data.bytes.empty()) return false;
  constexpr int kSide = kDigitShape.width;
  const int samples = std::min(data.count, 500);
  int edge = 0;
  for (int sample = 0; sample < samples; ++sample) {
    const std::uint8_t* image =
        &data.bytes[static_cast<std::size_t>(sample) * data.count / samples * kDigitShape.size()];
    for (int i = 0; i < kSide; ++i)
      edge += image[i] + image[(kSide - 1) * kSide + i] + image[i * kSide] + image[i * kSide + kSide - 1];
  }
  return edge < samples * 4 * kSide;  // a mean below 1 of 255
}

Schema schema_of(const Dataset& train, bool standardize) {
  Schema schema{train.shape,
                !train.bytes.empty(),
                holds_digits(train),
                train.classes,
                train.column_names,
                train.target_name,
                {},
                {}};
  if (standardize) {
    schema.features = measure(train.floats, train.shape.channels, train.shape.size() / train.shape.channels);
    schema.targets = measure(train.targets, train.target_width, 1);
  }
  return schema;
}

void conform(Dataset& data, const Schema& schema) {
  match_columns(data, schema.column_names);
  if (data.shape != schema.shape &&
      (data.shape.size() != schema.shape.size() || !(data.shape.is_vector() || schema.shape.is_vector()))) {
    throw InputError(fmt::format("the model takes samples of {}, but these are {}", describe(schema.shape),
                                 describe(data.shape)));
  }
  data.shape = schema.shape;
  if (schema.bytes && !data.floats.empty()) {
    if (!std::ranges::all_of(data.floats, is_byte))
      throw InputError("the model takes whole numbers from 0 to 255, and these are not");
    data.bytes.assign(data.floats.begin(), data.floats.end());
    data.floats = {};
  } else if (!schema.bytes && !data.bytes.empty()) {
    data.floats.assign(data.bytes.begin(), data.bytes.end());
    data.bytes = {};
  }
  apply(schema.features, schema.shape.size() / schema.shape.channels, data.floats);

  if (data.outputs() == 0) return;  // only input to predict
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
  apply(schema.targets, 1, data.targets);
}

SharedDataset conformed(SharedDataset data, const Schema& schema) {
  const bool as_taken = schema.bytes && !data->bytes.empty() && data->shape == schema.shape;
  if (as_taken && data->has_classes() && data->classes == schema.classes) return data;
  Dataset changed = own(std::move(data));
  conform(changed, schema);
  return share(std::move(changed));
}

}  // namespace nnladder
