// Dynamic shared memory, and the 32-bit addresses by which PTX names it.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace nnladder::cuda {

// The block's dynamic shared memory.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char shared_bytes[];
  return reinterpret_cast<T*>(shared_bytes);
}

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// The start of dynamic shared memory, as such an address. It is hidden from the compiler, which would
// otherwise work it out again from a special register inside every loop.
__device__ inline std::uint32_t dynamic_shared_address() {
  std::uint32_t address = shared_address(dynamic_shared<char>());
  asm volatile("" : "+r"(address));
  return __shfl_sync(0xffffffffU, address, 0);
}

// 16 bytes at such an address.
__device__ inline void load_shared(float (&values)[4], std::uint32_t address) {
  asm volatile("ld.shared.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
               : "r"(address)
               : "memory");
}
__device__ inline void store_shared(std::uint32_t address, const float (&values)[4]) {
  asm volatile("st.shared.v4.f32 [%0], {%1,%2,%3,%4};" ::"r"(address), "f"(values[0]), "f"(values[1]),
               "f"(values[2]), "f"(values[3])
               : "memory");
}

}  // namespace nnladder::cuda
