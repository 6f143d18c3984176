// Stands in for common/cuda/ptx/relaxed.cuh. A warp that waits lets the other warps and blocks run.
#pragma once

#include "common/cuda/pack.cuh"

namespace nnladder::cuda {

inline Pack<std::uint32_t, 4> load_relaxed(const void* from) {
  return load<4>(static_cast<const std::uint32_t*>(from));
}
template <int kSize = 4>
void store_relaxed(void* to, const Pack<std::uint32_t, kSize>& words) {
  store(static_cast<std::uint32_t*>(to), words);
  ++emulator::signals;
}
template <class T>
T* worked_out(T* address) {
  return address;
}
inline unsigned worked_out(unsigned number) { return number; }
inline void increment_release(unsigned* counter) {
  ++*counter;
  ++emulator::signals;
}
inline unsigned load_acquire(const unsigned* counter) { return *counter; }

class Patience {
 public:
  explicit Patience(int /*looks*/ = 0) {}

  // The first call returns at once, since what the warp has seen may be older than the last signal.
  void wait() {
    if (seen_ == emulator::signals) emulator::await_signal();
    seen_ = emulator::signals;
  }
  void doze() { wait(); }

 private:
  std::uint64_t seen_ = 0;
};

}  // namespace nnladder::cuda
