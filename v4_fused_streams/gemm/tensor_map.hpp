// How the host describes an array to TMA.
#pragma once

#include <cuda.h>

#include <initializer_list>

namespace nnladder::v4 {

struct TensorAxis {
  int size;
  int stride;  // in values; 1 for the first axis
  int box;     // how many of its places one copy takes
};

// Of 16-bit values; TMA only moves them, so it need not know their format. A box lies in shared memory with
// its first axis innermost, in rows of 128 swizzled bytes. What lies beyond the array arrives as zeros.
CUtensorMap tensor_map(const void* values, std::initializer_list<TensorAxis> axes);

}  // namespace nnladder::v4
