#include "common/data/pixels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace nnladder {

std::optional<Shape> square_of(std::size_t values) {
  for (const int channels : {1, 3}) {
    const auto side = static_cast<int>(std::lround(std::sqrt(static_cast<double>(values) / channels)));
    if (side >= 8 && static_cast<std::size_t>(channels) * side * side == values)
      return Shape{channels, side, side};
  }
  return std::nullopt;
}

std::optional<Shape> pictures_of(const PictureSize& size, std::size_t values) {
  for (const int channels : {1, 3}) {
    if (const Shape shape{channels, size.height, size.width}; std::cmp_equal(shape.size(), values))
      return shape;
  }
  return std::nullopt;
}

bool resembles_pictures(const std::vector<Column>& columns, const Shape& shape) {
  std::vector<double> means;
  for (const Column& column : columns) {
    if (column.is_text() || column.is_date || column.missing() > 0) return false;
    means.push_back(std::reduce(column.numbers.begin(), column.numbers.end()) /
                    static_cast<double>(column.numbers.size()));
  }
  const auto covariance = [&](std::size_t distance) {
    double sum = 0;
    for (std::size_t c = 0; c + distance < columns.size(); ++c) {
      for (std::size_t row = 0; row < columns[c].numbers.size(); ++row)
        sum +=
            (columns[c].numbers[row] - means[c]) * (columns[c + distance].numbers[row] - means[c + distance]);
    }
    return sum;
  };
  constexpr double kClearly = 0.15;  // in correlation
  return covariance(shape.width) - covariance(shape.width / 2) > kClearly * covariance(0);
}

void view_as_pictures(Dataset& data) {
  if (!data.shape.is_vector() || std::ranges::any_of(data.table.columns, &Column::is_text)) return;
  data.shape = square_of(data.shape.size()).value_or(data.shape);
}

bool holds_bytes(const Column& column) {
  return !column.is_text() &&
         std::ranges::all_of(column.numbers, [](double value) { return is_byte(static_cast<float>(value)); });
}

void narrow_to_bytes(Dataset& data) {
  const std::vector<Column>& columns = data.table.columns;
  if (!std::ranges::all_of(columns, holds_bytes)) return;
  std::vector<std::uint8_t>& bytes = data.bytes.edit();
  bytes.resize(data.count * columns.size());
  for (std::size_t c = 0; c < columns.size(); ++c) {
    for (int row = 0; row < data.count; ++row)
      bytes[row * columns.size() + c] = static_cast<std::uint8_t>(columns[c].numbers[row]);
  }
  data.table.columns = {};
}

void transpose_pictures(Dataset& data) {
  if (data.shape.channels != 1 || data.shape.height != data.shape.width) return;
  const std::size_t side = data.shape.width;
  std::vector<std::uint8_t>& bytes = data.bytes.edit();
  for (std::size_t first = 0; first < bytes.size(); first += side * side) {
    for (std::size_t y = 0; y < side; ++y) {
      for (std::size_t x = 0; x < y; ++x) std::swap(bytes[first + y * side + x], bytes[first + x * side + y]);
    }
  }
}

}  // namespace nnladder
