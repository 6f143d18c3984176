// Whether a table's columns are the pixels of pictures.
#pragma once

#include <optional>

#include "common/data/dataset.hpp"

namespace nnladder {

constexpr int kSurelyPictures = 28;  // from this side up, a square number of bytes is no accident

// A grey or a planar colour square of at least 8x8.
std::optional<Shape> square_of(std::size_t values);

// Whether, across all rows, a value resembles the one below it more than the one half a line away.
bool resembles_pictures(const std::vector<Column>& columns, const Shape& shape);

// Gives rows of numbers the shape of a square, if they can have one. For a model that needs pictures.
void view_as_pictures(Dataset& data);

// Mirrors square grey pictures of bytes in their diagonal.
void transpose_pictures(Dataset& data);

}  // namespace nnladder
