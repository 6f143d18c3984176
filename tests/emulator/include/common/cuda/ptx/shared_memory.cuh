// Stands in for common/cuda/ptx/shared_memory.cuh, with what the instructions do spelled out.
#pragma once

#include <cuda_runtime.h>

namespace nnladder::cuda {

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(emulator::dynamic_shared());
}

inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - dynamic_shared<char>();
}
inline std::uint32_t dynamic_shared_address() { return 0; }

inline void load_shared(float (&values)[4], std::uint32_t address) {
  std::memcpy(values, dynamic_shared<char>() + (address - dynamic_shared_address()), sizeof values);
}
inline void store_shared(std::uint32_t address, const float (&values)[4]) {
  std::memcpy(dynamic_shared<char>() + (address - dynamic_shared_address()), values, sizeof values);
}

}  // namespace nnladder::cuda
