#include "common/parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <cstring>

namespace nnladder {

int helper_threads(int threads) {
  constexpr int kEnough = 8;
  return std::min(kEnough, threads > 0 ? threads : omp_get_max_threads());
}

void parallel_copy(void* to, const void* from, std::size_t bytes, int threads) {
  constexpr std::size_t kWorthAThread = std::size_t{256} << 10U;
  if (bytes < 2 * kWorthAThread) return static_cast<void>(std::memcpy(to, from, bytes));
  const int team = helper_threads(threads);
  const std::size_t pieces = team;
#pragma omp parallel for num_threads(team) schedule(static)
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    const std::size_t first = bytes * piece / pieces;
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                bytes * (piece + 1) / pieces - first);
  }
}

}  // namespace nnladder
