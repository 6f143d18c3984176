// The one comparator. NaN never passes.
#pragma once

#include <span>

namespace nnladder {

// |actual - expected| / |expected| in the Euclidean norm. Infinite if the sizes differ, if any value is
// not finite, or if only `expected` is all zero.
double relative_error(std::span<const double> actual, std::span<const double> expected);

}  // namespace nnladder
