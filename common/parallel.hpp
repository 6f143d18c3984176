// Light passes over many values, shared among a few threads.
#pragma once

#include <cstddef>

#include "common/threads.hpp"

namespace nnladder {

constexpr std::size_t kValuesWorthThreads = 1 << 20;  // for one light pass over them

// How many threads feed a GPU and take its results, given that at most `threads` may; 0 chooses.
int helper_threads(int threads);

// Calls work(first, end) on pieces of [0, count): one for each of those threads, or the whole if they would
// not pay.
template <class Work>
void in_pieces(std::size_t count, bool pays, int threads, const Work& work) {
  const int pieces = pays ? helper_threads(threads) : 1;
  in_parallel(pieces, [&](int piece) { work(count * piece / pieces, count * (piece + 1) / pieces); });
}

// std::memcpy, on that many threads if there is enough to share out. One core copies at a
// fraction of the speed of the link to a GPU.
void parallel_copy(void* to, const void* from, std::size_t bytes, int threads);

}  // namespace nnladder
