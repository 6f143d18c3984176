// From the caller's arrays and columns to a Dataset, by the rules that hold for files.
#pragma once

#include <optional>

#include "common/data/schema.hpp"
#include "common/message.hpp"
#include "nnladder/nnladder.hpp"

namespace nnladder {

// Throws InputError unless the inputs are well formed and within the limits.
int count_samples(const ArrayView& array);
int count_samples(const std::vector<TableColumn>& columns);

// To train on: the inputs decide whether they are pictures, and which columns are of use.
Dataset dataset_from(const ArrayView& array, Notes& notes);
Dataset dataset_from(std::vector<TableColumn> columns, Notes& notes);

// To predict: the model decides.
Dataset dataset_like(const ArrayView& array, const Schema& model);
Dataset dataset_like(std::vector<TableColumn> columns, const Schema& model);

inline int count_samples(const Inputs& inputs) {
  return std::visit([](const auto& given) { return count_samples(given); }, inputs);
}
inline Dataset dataset_from(Inputs inputs, Notes& notes) {
  return std::visit([&](auto& given) { return dataset_from(std::move(given), notes); }, inputs);
}
inline Dataset dataset_like(Inputs inputs, const Schema& model) {
  return std::visit([&](auto& given) { return dataset_like(std::move(given), model); }, inputs);
}

// The caller's own bytes, if the model takes them as they lie.
std::optional<Samples> readable_in_place(const Inputs& inputs, const Schema& model);

// A column's place among the training table's features, with those that were left out.
int place_among_features(const InputColumn& column, const Schema& model);

}  // namespace nnladder
