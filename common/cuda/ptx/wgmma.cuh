// Hopper's tensor-core instruction for a warpgroup of four warps, which reads its operands from shared
// memory.
#pragma once

#include "common/cuda/half.cuh"
#include "common/cuda/ptx/shared_memory.cuh"
#include "common/cuda/target.cuh"

namespace nnladder::cuda {

constexpr int kWarpgroup = 128;  // threads

// Through a shuffle, which tells the compiler that branches on it do not split a warp.
__device__ inline int warpgroup_index() {
  return __shfl_sync(0xffffffffU, static_cast<int>(threadIdx.x / kWarpgroup), 0);
}

// A warpgroup that only fetches can leave its registers to those that multiply.
template <int kPerThread>
__device__ void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kPerThread));
}
template <int kPerThread>
__device__ void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kPerThread));
}

// Describes an operand of wgmma: rows of 128 or 64 bytes in TMA's swizzle for that size, in groups of eight
// that are `group_bytes` apart. If k counts the rows, `panel_bytes` leads from one row's columns to the next
// as many. The swizzle is a function of the address, so a group may begin at any row.
template <int kRowBytes = 128>
__device__ std::uint64_t wgmma_descriptor(const void* first, int panel_bytes, int group_bytes = 1024) {
  constexpr std::uint64_t kSwizzle = kRowBytes == 128 ? 1 : 2;
  return (shared_address(first) & 0x3ffffU) >> 4U | static_cast<std::uint64_t>(panel_bytes >> 4) << 16U |
         static_cast<std::uint64_t>(group_bytes >> 4) << 32U | kSwizzle << 62U;
}

// The same operand, that many bytes on. No carry leaves the lower word, so that alone is added to.
__device__ inline std::uint64_t moved(std::uint64_t descriptor, int bytes) {
  return descriptor >> 32U << 32U | (static_cast<std::uint32_t>(descriptor) + (bytes >> 4));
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
#define NNL_ACCUMULATORS_16(i) NNL_ACCUMULATORS_8(i), NNL_ACCUMULATORS_8(i + 8)
#define NNL_ACCUMULATORS_48 NNL_ACCUMULATORS_16(0), NNL_ACCUMULATORS_16(16), NNL_ACCUMULATORS_16(32)
#define NNL_ACCUMULATORS_64 NNL_ACCUMULATORS_48, NNL_ACCUMULATORS_16(48)
#define NNL_ACCUMULATORS_96 NNL_ACCUMULATORS_64, NNL_ACCUMULATORS_16(64), NNL_ACCUMULATORS_16(80)
#define NNL_ACCUMULATORS_112 NNL_ACCUMULATORS_96, NNL_ACCUMULATORS_16(96)
#define NNL_ACCUMULATORS_128 NNL_ACCUMULATORS_112, NNL_ACCUMULATORS_16(112)
#define NNL_FIRST_48 \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31," \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define NNL_FIRST_64 NNL_FIRST_48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NNL_FIRST_96 NNL_FIRST_64 \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define NNL_FIRST_112 NNL_FIRST_96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define NNL_FIRST_128 NNL_FIRST_112 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define NNL_WGMMA_IN(types, count, n, operands) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32" types " {" NNL_FIRST_##count "}, " operands \
               : NNL_ACCUMULATORS_##count : "l"(a), "l"(b), "n"(int{kAAcross}), "n"(int{kBAcross}))
#define NNL_WGMMA(count, n, operands) \
  if constexpr (kCount == count && kIsFp16<T>) NNL_WGMMA_IN(".f16.f16", count, n, operands); \
  if constexpr (kCount == count && !kIsFp16<T>) NNL_WGMMA_IN(".bf16.bf16", count, n, operands)

// Starts c[64][2 * kCount] += a[64][16] * b[2 * kCount][16]^T in Bf16 or Fp16, by four warps. Each holds 16 rows of
// c, eight columns after eight, laid out as for mma_m16n8k16.
template <class T, bool kAAcross, bool kBAcross, int kCount>
__device__ void wgmma(float (&c)[kCount], std::uint64_t a, std::uint64_t b) {
  static_assert(kCount == 48 || kCount == 64 || kCount == 96 || kCount == 112 || kCount == 128);
  NNL_WGMMA(48, 96, "%48, %49, 1, 1, 1, %50, %51;");
  NNL_WGMMA(64, 128, "%64, %65, 1, 1, 1, %66, %67;");
  NNL_WGMMA(96, 192, "%96, %97, 1, 1, 1, %98, %99;");
  NNL_WGMMA(112, 224, "%112, %113, 1, 1, 1, %114, %115;");
  NNL_WGMMA(128, 256, "%128, %129, 1, 1, 1, %130, %131;");
}
// clang-format on

#undef NNL_WGMMA
#undef NNL_WGMMA_IN
#undef NNL_FIRST_128
#undef NNL_FIRST_112
#undef NNL_FIRST_96
#undef NNL_FIRST_64
#undef NNL_FIRST_48
#undef NNL_ACCUMULATORS_128
#undef NNL_ACCUMULATORS_112
#undef NNL_ACCUMULATORS_96
#undef NNL_ACCUMULATORS_64
#undef NNL_ACCUMULATORS_48
#undef NNL_ACCUMULATORS_16
#undef NNL_ACCUMULATORS_8

}  // namespace nnladder::cuda
