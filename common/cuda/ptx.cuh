// The instructions that CUDA C++ does not expose, each in a small named wrapper.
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

// The other half of Launch::pdl. Waits until the kernels before this one have ended, then lets the next
// one start and run up to its own call. Before this call a kernel must write no global memory, and read
// none that the kernel just before it writes.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Starts copying 16 bytes from global to shared memory, not through registers. A null source gives zeros.
// kKeepInL1 suits data that the block will read again.
template <bool kKeepInL1>
__device__ void cp_async(void* shared, const void* global) {
  const int bytes = global != nullptr ? 16 : 0;
  if constexpr (kKeepInL1) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(bytes)
                 : "memory");
  }
}

// The copies that this thread started since the last call become one group.
__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the newest kPending.
template <int kPending>
__device__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Loads four 8x8 matrices of 16-bit values. Lane l gives the address of row l % 8 of matrix l / 8, and
// receives, from each matrix, row l / 4, columns 2 * (l % 4) and the next; or the same of its transpose.
template <bool kTranspose>
__device__ void ldmatrix(std::uint32_t (&r)[4], std::uint32_t row) {
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(row)
                 : "memory");
  }
}

// c[16][8] += a[16][16] * b[8][16]^T, by one warp. With g = lane / 4 and t = lane % 4, a lane holds
//   a: the pairs at (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8)
//   b: the pairs at (g, 2t), (g, 2t + 8)
//   c: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
__device__ inline void mma_bf16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The same with 8 columns of TF32 in place of 16 of BF16: one value where that has a pair.
__device__ inline void mma_tf32(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// To the nearest. Left alone, the tensor cores would cut the low bits off, which shrinks every GEMM.
__device__ inline std::uint32_t round_to_tf32(float value) {
  std::uint32_t bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return bits;
}

}  // namespace nnladder::cuda
