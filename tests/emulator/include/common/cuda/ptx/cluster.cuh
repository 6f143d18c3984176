// Stands in for common/cuda/ptx/cluster.cuh and its barriers, as far as the dense tail uses them.
#pragma once

#include "common/cuda/ptx/shared_memory.cuh"

namespace nnladder::cuda {

// For one phase, with one arrival.
class Barrier {
 public:
  void init(int arrivals) { *this = {arrivals, 0}; }
  void arrive_expecting(int bytes) { count(1, bytes); }
  void receive(unsigned /*phase*/) const {
    __syncwarp();  // so that all lanes get the same answer
    while (arrivals_left != 0 || bytes_left != 0) emulator::await_signal();
  }

  void count(int arrivals, int bytes) {
    arrivals_left -= arrivals;
    bytes_left += bytes;
    if (bytes_left == 0) ++emulator::signals;
  }

  std::int32_t arrivals_left;
  std::int32_t bytes_left;
};

inline void cluster_barrier() { emulator::cluster_barrier(); }

template <int kWords>
void send(int rank, void* place, const std::uint32_t (&words)[kWords], Barrier& barrier) {
  std::uint8_t* there = emulator::shared_of_running(rank);
  std::memcpy(there + shared_address(place), words, sizeof words);
  reinterpret_cast<Barrier*>(there + shared_address(&barrier))->count(0, -static_cast<int>(sizeof words));
}

}  // namespace nnladder::cuda
