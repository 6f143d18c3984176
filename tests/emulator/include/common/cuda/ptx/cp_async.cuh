// Stands in for common/cuda/ptx/cp_async.cuh, with what the instructions do spelled out.
#pragma once

#include <deque>

#include "common/cuda/ptx/shared_memory.cuh"

namespace emulator {

struct Copy {
  void* to;
  const void* from;
};

// Copies land only when they are awaited, so that a missing wait gives a wrong result.
struct CopyQueue {
  std::vector<Copy> open;
  std::deque<std::vector<Copy>> closed;
};
CopyQueue& copy_queue();

}  // namespace emulator

namespace nnladder::cuda {

template <bool kKeepInL1>
void cp_async(void* shared, const void* global) {
  if ((reinterpret_cast<std::uintptr_t>(shared) | reinterpret_cast<std::uintptr_t>(global)) % 16 != 0)
    std::abort();
  emulator::copy_queue().open.push_back({shared, global});
}

inline void cp_async_commit() {
  emulator::CopyQueue& queue = emulator::copy_queue();
  queue.closed.emplace_back().swap(queue.open);
}

template <int kPending>
void cp_async_wait() {
  for (auto& groups = emulator::copy_queue().closed; groups.size() > kPending; groups.pop_front()) {
    for (const auto [to, from] : groups.front())
      from != nullptr ? std::memcpy(to, from, 16) : std::memset(to, 0, 16);
  }
}

}  // namespace nnladder::cuda
