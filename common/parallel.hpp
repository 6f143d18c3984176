#pragma once

#include <cstddef>

namespace nnladder {

constexpr std::size_t kValuesWorthThreads = 1 << 20;  // for one light pass over them

// How many threads feed a GPU and take its results, given that at most `threads` may; 0 chooses.
int helper_threads(int threads);

// std::memcpy, on that many threads if there is enough to share out. One core copies at a
// fraction of the speed of the link to a GPU.
void parallel_copy(void* to, const void* from, std::size_t bytes, int threads);

}  // namespace nnladder
