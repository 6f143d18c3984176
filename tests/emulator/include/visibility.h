// What programmatic dependent launch (PDL) leaves unpromised. A kernel that is launched so sees memory as it
// was before the kernels that it directly follows, until it calls await_previous_kernel. It compares all of
// device memory at each launch, so it is on only while the emulator plays Hopper.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace emulator {

// The bytes that some kernels changed, each with the value that is not in memory at the moment.
using Writes = std::map<std::uint8_t*, std::uint8_t>;

inline std::map<void*, std::size_t> allocations;

// Exchanges the old values with the new.
inline void swap_into_memory(Writes& writes) {
  for (auto& [place, value] : writes) std::swap(*place, value);
}

inline Writes writes_of(const std::function<void()>& kernel) {
  std::map<std::uint8_t*, std::vector<std::uint8_t>> before;
  for (const auto& [start, bytes] : allocations) {
    auto* first = static_cast<std::uint8_t*>(start);
    before[first].assign(first, first + bytes);
  }
  kernel();
  Writes writes;
  for (const auto& [first, old] : before) {
    if (std::equal(old.begin(), old.end(), first)) continue;
    for (std::size_t i = 0; i < old.size(); ++i) {
      if (first[i] != old[i]) writes.emplace_hint(writes.end(), first + i, old[i]);
    }
  }
  return writes;
}

}  // namespace emulator
