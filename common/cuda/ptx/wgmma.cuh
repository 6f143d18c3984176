// Hopper's tensor-core instruction for a warpgroup of four warps, which reads its operands from shared
// memory.
#pragma once

#include "common/cuda/half.cuh"
#include "common/cuda/ptx/shared_memory.cuh"
#include "common/cuda/target.cuh"

namespace nnladder::cuda {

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

#define NNL_WGMMA_128(types) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32" types " {" NNL_FIRST_64 "}, %64, %65, 1, 1, 1, %66, %67;" \
               : NNL_ACCUMULATORS_32(0), NNL_ACCUMULATORS_32(32) : "l"(a), "l"(b), "n"(int{kAAcross}), "n"(int{kBAcross}))
#define NNL_WGMMA_256(types) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32" types " {" NNL_FIRST_64 "," \
               "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91," \
               "%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115," \
               "%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, 1, 1, 1, %130, %131;" \
               : NNL_ACCUMULATORS_32(0), NNL_ACCUMULATORS_32(32), NNL_ACCUMULATORS_32(64), NNL_ACCUMULATORS_32(96) \
               : "l"(a), "l"(b), "n"(int{kAAcross}), "n"(int{kBAcross}))

// Starts c[64][2 * kCount] += a[64][16] * b[2 * kCount][16]^T in Bf16 or Fp16, by four warps. Each holds 16 rows of
// c, eight columns after eight, laid out as for mma_m16n8k16.
template <class T, bool kAAcross, bool kBAcross, int kCount>
__device__ void wgmma(float (&c)[kCount], std::uint64_t a, std::uint64_t b) {
  if constexpr (kCount == 64 && kIsFp16<T>) NNL_WGMMA_128(".f16.f16");
  if constexpr (kCount == 64 && !kIsFp16<T>) NNL_WGMMA_128(".bf16.bf16");
  if constexpr (kCount == 128 && kIsFp16<T>) NNL_WGMMA_256(".f16.f16");
  if constexpr (kCount == 128 && !kIsFp16<T>) NNL_WGMMA_256(".bf16.bf16");
}
// clang-format on

#undef NNL_WGMMA_256
#undef NNL_WGMMA_128
#undef NNL_FIRST_64
#undef NNL_ACCUMULATORS_32
#undef NNL_ACCUMULATORS_8

}  // namespace nnladder::cuda
