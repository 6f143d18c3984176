// Hopper's own instructions: asynchronous barriers, TMA, clusters and warpgroup GEMMs.
// A kernel that uses them keeps its body under NNL_HOPPER, so that it still compiles for other cards.
#pragma once

#include <cuda.h>

#include "common/cuda/ptx.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || !defined(__CUDA_ARCH__)
#define NNL_HOPPER
// Spares each of the cluster's barriers a test of whether there is a cluster.
#define NNL_CLUSTER_OF(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define NNL_CLUSTER_OF(blocks)
#pragma nv_diag_suppress declared_but_not_referenced  // the parts of a kernel that is then empty
#endif

// From CUDA 12.8, a fence can cover shared memory alone. A general one also waits for global memory.
#define NNL_SHARED_FENCES (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208)

namespace nnladder::cuda {

// The address, in the cluster's shared memory, of the same place in another block.
__device__ inline std::uint32_t in_block(int rank, const void* local) {
  std::uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(local)), "r"(rank));
  return address;
}

__device__ inline void cluster_barrier() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// Orders this thread's ordinary writes before what TMA does next.
__device__ inline void fence_proxy_async_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
__device__ inline void fence_proxy_async_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

// The cluster's barrier in two halves, with work between them. Every thread calls both, in turn. After the
// wait, any block may overwrite the shared memory that the others used before they arrived.
__device__ inline void cluster_arrive() {
  fence_proxy_async_shared();
#if NNL_SHARED_FENCES
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// A barrier for kThreads threads, which may reach it in different branches. Number 0 is __syncthreads'.
template <int kNumber, int kThreads>
__device__ void numbered_barrier() {
  asm volatile("bar.sync %0, %1;" ::"n"(kNumber), "n"(kThreads) : "memory");
}

// A macro, because the order and scope are part of the instruction's name.
// clang-format off
#define NNL_AWAIT(order, phase) \
  for (std::uint32_t done = 0; done == 0;) \
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity" order ".shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" \
                 : "=r"(done) : "r"(shared_address(this)), "r"((phase) & 1U) : "memory")
// clang-format on

// An mbarrier in shared memory. A phase ends when a set number of arrivals have happened and all the bytes
// that they announced have landed. Waiters only know a phase by its parity, so none may fall two behind.
class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void await(unsigned phase) { NNL_AWAIT(".acquire.cta", phase); }
  // The same, for bytes that other blocks send.
  __device__ void receive(unsigned phase) {
#if NNL_SHARED_FENCES
    NNL_AWAIT(".relaxed.cluster", phase);
    asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
#else
    NNL_AWAIT(".acquire.cluster", phase);
#endif
  }

 private:
  std::uint64_t state_;
};

#undef NNL_AWAIT

// Stores words at the same place in block `rank`, and counts their bytes on that block's barrier. The
// sender does not wait, and the data is its own signal: one trip, where a store and a barrier make three.
template <int kWords>
__device__ void send(int rank, void* place, const std::uint32_t (&words)[kWords], Barrier& barrier) {
  const std::uint32_t to = in_block(rank, place);
  const std::uint32_t counter = in_block(rank, &barrier);
  if constexpr (kWords == 1) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to),
                 "r"(words[0]), "r"(counter)
                 : "memory");
  } else if constexpr (kWords == 2) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1,%2}, [%3];" ::"r"(to),
        "r"(words[0]), "r"(words[1]), "r"(counter)
        : "memory");
  } else {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(
            to),
        "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(counter)
        : "memory");
  }
}

// Copies from global memory to the same place in each block of the mask, counting on each one's barrier.
__device__ inline void tma_multicast(void* place, const void* global, int bytes, Barrier& barrier,
                                     std::uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, "
      "[%3], %4;" ::"r"(shared_address(place)),
      "l"(global), "r"(bytes), "r"(shared_address(&barrier)), "h"(blocks)
      : "memory");
}

// Copies one box of a matrix to shared memory; what lies beyond the matrix arrives as zeros.
__device__ inline void tma_load_2d(void* place, const CUtensorMap& matrix, int row, int column,
                                   Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2,%3}], "
      "[%4];" ::"r"(shared_address(place)),
      "l"(&matrix), "r"(column), "r"(row), "r"(shared_address(&barrier))
      : "memory");
}

// Transposes an 8x8 matrix of 16-bit values, of which lane l holds row l / 4, columns 2 * (l % 4) and the
// next.
__device__ inline std::uint32_t movmatrix(std::uint32_t pair) {
  std::uint32_t result;
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(pair));
  return result;
}

// Describes an operand of wgmma: 128-byte rows in TMA's 128-byte swizzle, in groups of eight.
// If k counts the rows, `panel_bytes` leads from 64 columns to the next 64.
__device__ inline std::uint64_t wgmma_descriptor(const void* first, int panel_bytes) {
  constexpr std::uint64_t kGroupBytes = 1024;
  constexpr std::uint64_t kSwizzle128 = 1;
  return (shared_address(first) & 0x3ffffU) >> 4U | static_cast<std::uint64_t>(panel_bytes >> 4) << 16U |
         kGroupBytes >> 4U << 32U | kSwizzle128 << 62U;
}

__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving its own use of the accumulators across this point, into wgmma's time.
template <int kCount>
__device__ void hold_until_here(float (&accumulators)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(accumulators[i])::"memory");
}

// clang-format off
#define NNL_ACCUMULATORS_8(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3]), "+f"(c[i + 4]), "+f"(c[i + 5]), "+f"(c[i + 6]), "+f"(c[i + 7])
#define NNL_ACCUMULATORS_32(i) NNL_ACCUMULATORS_8(i), NNL_ACCUMULATORS_8(i + 8), NNL_ACCUMULATORS_8(i + 16), NNL_ACCUMULATORS_8(i + 24)
#define NNL_FIRST_64 \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31," \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"

// Starts c[64][2 * kCount] += a[64][16] * b[2 * kCount][16]^T in BF16, by four warps. Each holds 16 rows of
// c, eight columns after eight, laid out as for mma_bf16.
template <bool kAAcross, bool kBAcross, int kCount>
__device__ void wgmma(float (&c)[kCount], std::uint64_t a, std::uint64_t b) {
  if constexpr (kCount == 64) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" NNL_FIRST_64 "}, %64, %65, 1, 1, 1, %66, %67;"
                 : NNL_ACCUMULATORS_32(0), NNL_ACCUMULATORS_32(32) : "l"(a), "l"(b), "n"(int{kAAcross}), "n"(int{kBAcross}));
  } else {
    asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {" NNL_FIRST_64 ","
                 "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,"
                 "%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115,"
                 "%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, 1, 1, 1, %130, %131;"
                 : NNL_ACCUMULATORS_32(0), NNL_ACCUMULATORS_32(32), NNL_ACCUMULATORS_32(64), NNL_ACCUMULATORS_32(96)
                 : "l"(a), "l"(b), "n"(int{kAAcross}), "n"(int{kBAcross}));
  }
}
// clang-format on

#undef NNL_FIRST_64
#undef NNL_ACCUMULATORS_32
#undef NNL_ACCUMULATORS_8

}  // namespace nnladder::cuda
