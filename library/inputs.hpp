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

// What came of applying the rules.
struct Decisions {
  Notes notes;
  std::vector<Column> originals;  // as given, the columns that were left out or read as another kind
};

// To train on: the inputs decide whether they are pictures, and which columns are of use.
Dataset dataset_from(const ArrayView& array, const Overrides& overrides, Decisions& decisions);
Dataset dataset_from(std::vector<TableColumn> columns, const Overrides& overrides, Decisions& decisions);

// To predict: the model decides, as the data is conformed to it.
Dataset dataset_like(const ArrayView& array, const Schema& model, const Overrides& overrides);
Dataset dataset_like(std::vector<TableColumn> columns, const Schema& model, const Overrides& overrides);

inline int count_samples(const Inputs& inputs) {
  return std::visit([](const auto& given) { return count_samples(given); }, inputs);
}
inline Dataset dataset_from(Inputs inputs, const Overrides& overrides, Decisions& decisions) {
  return std::visit([&](auto& given) { return dataset_from(std::move(given), overrides, decisions); },
                    inputs);
}
inline Dataset dataset_like(Inputs inputs, const Schema& model, const Overrides& overrides) {
  return std::visit([&](auto& given) { return dataset_like(std::move(given), model, overrides); }, inputs);
}

// The caller's own bytes, if the model takes them as they lie.
std::optional<Samples> readable_in_place(const Inputs& inputs, const Schema& model);

}  // namespace nnladder
