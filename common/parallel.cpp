#include "common/parallel.hpp"

#include <algorithm>
#include <cstring>

#include "common/cores.hpp"

namespace nnladder {

int helper_threads(int threads) {
  constexpr int kEnough = 8;
  return std::min(kEnough, threads > 0 ? threads : allowed_threads());
}

void parallel_copy(void* to, const void* from, std::size_t bytes, int threads) {
  constexpr std::size_t kWorthAThread = std::size_t{256} << 10U;
  in_pieces(bytes, bytes >= 2 * kWorthAThread, threads, [=](std::size_t first, std::size_t end) {
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first, end - first);
  });
}

}  // namespace nnladder
