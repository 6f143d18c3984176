#include "common/data/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/data/classes.hpp"
#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"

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

}  // namespace

ReadOptions Schema::read_options() const {
  ReadOptions options;
  options.regression = classes.empty();
  options.like = {shape, static_cast<std::size_t>(shape.size()), column_names, target_name};
  return options;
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

}  // namespace nnladder
