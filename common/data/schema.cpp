#include "common/data/schema.hpp"

#include <algorithm>

namespace nnladder {

bool Schema::is_plain() const { return std::ranges::all_of(columns, &InputColumn::is_plain); }

Shape Schema::raw_shape() const { return is_plain() ? shape : Shape{static_cast<int>(columns.size()), 1, 1}; }

Shape Schema::stored_shape() const {
  int values = 0;
  for (const InputColumn& column : columns) values += column.stored_values();
  return is_plain() ? shape : Shape{values, 1, 1};
}

int Schema::place_among_features(const InputColumn& column) const {
  return column.position -
         static_cast<int>(std::ranges::count_if(label_positions, [&](int c) { return c < column.position; }));
}

ByteScale byte_scale_of(const Schema& schema) {
  if (!schema.bytes || schema.features.means.empty()) return {};
  const double deviation = schema.features.deviations.front();
  return {1 / (255 * deviation), -schema.features.means.front() / deviation};
}

}  // namespace nnladder
