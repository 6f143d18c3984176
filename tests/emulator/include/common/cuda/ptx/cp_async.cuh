// Stands in for common/cuda/ptx/cp_async.cuh, with what the instructions do spelled out.
#pragma once

#include <deque>

#include "common/cuda/ptx/shared_memory.cuh"

namespace emulator {

struct Copy {
  void* to;
  std::array<std::uint8_t, 16> bytes;
};

// A copy reads as early as it may and lands as late, so that a missing wait gives a wrong result.
struct CopyQueue {
  std::vector<Copy> open;
  std::deque<std::vector<Copy>> closed;
};
CopyQueue& copy_queue();

}  // namespace emulator

namespace nnladder::cuda {

template <bool kKeepInL1>
void cp_async(void* shared, const void* global) {
  emulator::require_ampere("cp.async");
  if ((reinterpret_cast<std::uintptr_t>(shared) | reinterpret_cast<std::uintptr_t>(global)) % 16 != 0)
    std::abort();
  emulator::Copy& copy = emulator::copy_queue().open.emplace_back(emulator::Copy{shared, {}});
  if (global != nullptr) std::memcpy(copy.bytes.data(), global, copy.bytes.size());
}

inline void cp_async_commit() {
  emulator::CopyQueue& queue = emulator::copy_queue();
  queue.closed.emplace_back().swap(queue.open);
}

template <int kPending>
void cp_async_wait() {
  for (auto& groups = emulator::copy_queue().closed; groups.size() > kPending; groups.pop_front()) {
    for (const auto& [to, bytes] : groups.front()) std::memcpy(to, bytes.data(), bytes.size());
  }
}

}  // namespace nnladder::cuda
