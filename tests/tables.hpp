// Small tables, written as text, for the tests of reading and preprocessing.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "common/data/fit_schema.hpp"
#include "common/formats/table.hpp"
#include "common/workflow/model_choice.hpp"

namespace nnladder::test {

using Names = std::vector<std::string>;

inline Dataset table(std::string_view text, const ReadOptions& options, Notes& notes) {
  return read_table({text.begin(), text.end()}, "t.csv", options, notes);
}

inline Dataset table(std::string_view text, const ReadOptions& options = {}) {
  Notes notes;
  return table(text, options, notes);
}

inline Dataset for_prediction(std::string_view text, const Schema& model) {
  return table(text, ReadOptions{.needs_targets = false}.matching(model));
}

// The features as they were read, row by row.
inline std::vector<double> cells_of(const Dataset& data) {
  std::vector<double> cells;
  for (int row = 0; row < data.count; ++row) {
    for (const Column& column : data.table.columns) cells.push_back(column.numbers.at(row));
  }
  return cells;
}

inline Schema fitted(const Dataset& train) {
  Notes notes;
  return fit_schema(train, true, notes);
}

// Those that a model takes from conformed data, row by row.
inline std::vector<float> inputs_of(const Dataset& data, const Schema& schema) {
  const Model model = model_for("dense1", nullptr, schema, 1);
  const Samples samples = model.reading(data.samples());
  std::vector<float> inputs;
  for (int row = 0; row < data.count; ++row) {
    for (int i = 0; i < samples.features; ++i) inputs.push_back(samples.feature<float>(row, i));
  }
  return inputs;
}

template <class Row>
std::string rows(std::string text, int count, const Row& row) {
  for (int i = 0; i < count; ++i) text += row(i) + '\n';
  return text;
}

// A line for each.
inline std::string said(const Notes& notes) {
  std::string text;
  for (const Message& note : notes) text += note.text() + '\n';
  return text;
}

}  // namespace nnladder::test
