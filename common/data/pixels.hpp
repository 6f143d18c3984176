// Whether a table's columns are the pixels of pictures.
#pragma once

#include <algorithm>
#include <optional>

#include "common/data/dataset.hpp"

namespace nnladder {

constexpr int kSurelyPictures = 28;  // from this side up, a square number of bytes is no accident

// A grey or a planar colour square of at least 8x8.
std::optional<Shape> square_of(std::size_t values);

// Grey or planar colour pictures of that size, if a sample has so many values.
std::optional<Shape> pictures_of(const PictureSize& size, std::size_t values);

// Whether, across all rows, a value resembles the one below it more than the one half a line away.
bool resembles_pictures(const std::vector<Column>& columns, const Shape& shape);

// Pictures are often kept in a wider type than their values need. Those of only 0 and 1 stay as they are.
template <class T>
bool are_widened_bytes(std::span<const T> values) {
  const auto fits = [](T value) {
    return std::is_same_v<T, std::uint8_t> || is_byte(static_cast<float>(value));
  };
  return std::ranges::all_of(values, fits) && std::ranges::any_of(values, [](T value) { return value > 1; });
}

// Gives rows of numbers the shape of a square, if they can have one. For a model that needs pictures.
void view_as_pictures(Dataset& data);

// Columns of pixels become bytes if they can, even where they were written as 0.0 or 1.2e+01.
bool holds_bytes(const Column& column);
void narrow_to_bytes(Dataset& data);

// Mirrors square grey pictures of bytes in their diagonal.
void transpose_pictures(Dataset& data);

}  // namespace nnladder
