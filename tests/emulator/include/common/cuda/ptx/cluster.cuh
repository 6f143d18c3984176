// Stands in for common/cuda/ptx/cluster.cuh, and for the mbarriers and TMA's multicast that come with it.
// Bytes land the moment that they are sent, so a sender that is too early overwrites what is still being
// read.
#pragma once

#include "common/cuda/ptx/shared_memory.cuh"

namespace nnladder::cuda {

// Eight bytes, like the real one.
class Barrier {
 public:
  void init(int arrivals) {
    expected_ = pending_ = arrivals;
    bytes_ = phase_ = 0;
  }
  void arrive_expecting(int bytes) {
    if (pending_-- == 0) std::abort();  // the last phase has not ended
    count(bytes);
  }
  void await(unsigned phase) const {
    while (phase_ == phase % 2) emulator::await_signal();
  }
  void receive(unsigned phase) const { await(phase); }

  // Those that are announced count up, and those that land count down.
  void count(int bytes) {
    bytes_ += bytes;
    if (pending_ > 0 || bytes_ != 0) return;
    pending_ = expected_;
    phase_ ^= 1U;
    ++emulator::signals;
  }

 private:
  std::int32_t bytes_;
  std::uint8_t expected_;
  std::uint8_t pending_;
  std::uint16_t phase_;
};

inline void deliver(int rank, void* place, const void* from, int bytes, Barrier& barrier) {
  char* theirs = static_cast<char*>(emulator::shared_of(rank));
  if (shared_address(place) % std::min(bytes, 16) != 0) std::abort();
  std::memcpy(theirs + shared_address(place), from, bytes);
  reinterpret_cast<Barrier*>(theirs + shared_address(&barrier))->count(-bytes);
}

template <int kWords>
void send(int rank, void* place, const std::uint32_t (&words)[kWords], Barrier& barrier) {
  deliver(rank, place, words, sizeof words, barrier);
}

inline void tma_multicast(void* place, const void* global, int bytes, Barrier& barrier,
                          std::uint16_t blocks) {
  if (bytes % 16 != 0 || reinterpret_cast<std::uintptr_t>(global) % 16 != 0) std::abort();
  for (int rank = 0; blocks >> rank != 0; ++rank) {
    if ((blocks >> rank & 1U) != 0) deliver(rank, place, global, bytes, barrier);
  }
}

inline void fence_proxy_async_shared() {}
inline void fence_proxy_async_global() {}

using emulator::cluster_arrive;
using emulator::cluster_wait;
inline void cluster_barrier() {
  cluster_arrive();
  cluster_wait();
}

}  // namespace nnladder::cuda
