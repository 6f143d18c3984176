// How the host describes an array to TMA.
#pragma once

#include <cuda.h>

#include <initializer_list>
#include <optional>

#include "common/model/layout.hpp"

namespace nnladder::v4 {

struct TensorAxis {
  int size;
  int stride;  // in values; 1 for the first axis
  int box;     // how many of its places one copy takes
};

// Of 16-bit values; TMA only moves them, so it need not know their format. A box lies in shared memory with
// its first axis innermost, in rows of 64 or 128 swizzled bytes. What lies beyond the array arrives as zeros.
CUtensorMap tensor_map(const void* values, std::initializer_list<TensorAxis> axes);

// A batch of pictures, and the height x width places at which a filter is laid on each.
struct FilterPlaces {
  Extent picture;
  int samples;
  int origin;  // where the first tap lies at the first place, in y and in x
  int height;
  int width;
};

// For im2col mode: a box is `side` channels of one tap at `side` consecutive places. Unset if the pictures do
// not suit that.
std::optional<CUtensorMap> im2col_map(const void* values, const FilterPlaces& places, int side);

}  // namespace nnladder::v4
