// Global memory that blocks share while they run. These accesses go to L2, where all SMs see the same.
#pragma once

#include <cstdint>

#include "common/cuda/pack.cuh"

namespace nnladder::cuda {

// Each of the four words is read or written whole. PTX promises no order among them.
__device__ inline Pack<std::uint32_t, 4> load_relaxed(const void* from) {
  Pack<std::uint32_t, 4> words;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from));
  return words;
}

template <int kSize = 4>
__device__ void store_relaxed(void* to, const Pack<std::uint32_t, kSize>& words) {
  if constexpr (kSize == 4) {
    asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(words[0]), "r"(words[1]),
                 "r"(words[2]), "r"(words[3]));
  } else if constexpr (kSize == 2) {
    asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1,%2};" ::"l"(to), "r"(words[0]), "r"(words[1]));
  } else {
    static_assert(kSize == 1);
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(words[0]));
  }
}

// The same address, hidden from the compiler, which would otherwise work it out again at every use.
template <class T>
__device__ T* worked_out(T* address) {
  asm volatile("" : "+l"(address));
  return address;
}

// Likewise a number, but here so that nothing which follows from it is worked out earlier.
__device__ inline unsigned worked_out(unsigned number) {
  asm volatile("" : "+r"(number));
  return number;
}

// Whoever sees the new count through load_acquire also sees all that came before it.
__device__ inline void increment_release(unsigned* counter) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
}

__device__ inline unsigned load_acquire(const unsigned* counter) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

// Called by a whole warp between two looks at what it waits for. After so many looks, which by default take
// some seconds, it ends the kernel with an error.
class Patience {
 public:
  __device__ explicit Patience(int looks = 1 << 24) : looks_left_(looks) {}

  __device__ void wait() {
    if (--looks_left_ == 0) __trap();
  }
  // Leaves L2 to the warps that are in a hurry.
  __device__ void doze() {
    __nanosleep(100);
    wait();
  }

 private:
  int looks_left_;
};

}  // namespace nnladder::cuda
