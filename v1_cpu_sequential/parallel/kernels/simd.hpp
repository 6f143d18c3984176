// One binary for every x86-64: a loop is compiled once for each instruction set, and chosen at run time. On
// aarch64, the portable code is NEON.
#pragma once

#include <cstdint>
#include <new>
#include <type_traits>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {

// Values are stored as S, which is double, float or Bf16. Sums and master weights are Real<S>.
struct Bf16 {
  std::uint16_t bits;
};
template <class S>
constexpr bool kIsBf16 = std::is_same_v<S, Bf16>;
template <class S>
using Real = std::conditional_t<kIsBf16<S>, float, S>;

template <int kBytes>
using VectorBytes = std::integral_constant<int, kBytes>;

// A register's worth of values, at any address.
template <class T, int kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes), gnu::aligned(sizeof(T))]] = T;
};

// Values that start on a cache line, so that a register's load need not touch two.
template <class T>
struct LineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  T* allocate(std::size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* values, std::size_t) { ::operator delete(values, kLine); }
  bool operator==(const LineAllocator&) const = default;
};

template <class T>
using Aligned = std::vector<T, LineAllocator<T>>;

template <Simd>
struct Using {};

// `flatten` inlines all of `work` into a function that may use the wider instructions. Nothing else in
// the program is compiled with them, so nothing else can reach a CPU that lacks them.
template <class Work>
[[gnu::noinline, gnu::flatten]] void run_with(Using<Simd::kPortable>, const Work work) {
  work(VectorBytes<16>{});
}

#if defined(__x86_64__)
#define NNL_AVX512_BF16 gnu::target("avx512f,avx512vl,avx512bw,avx512dq,avx512bf16,fma,prfchw")

template <class Work>
[[gnu::noinline, gnu::flatten, gnu::target("avx2,fma,prfchw")]] void run_with(Using<Simd::kAvx2>,
                                                                              const Work work) {
  work(VectorBytes<32>{});
}

template <class Work>
[[gnu::noinline, gnu::flatten, gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma,prfchw")]] void run_with(
    Using<Simd::kAvx512>, const Work work) {
  work(VectorBytes<64>{});
}

template <class Work>
[[gnu::noinline, gnu::flatten, NNL_AVX512_BF16]] void run_with(Using<Simd::kAvx512Bf16>, const Work work) {
  work(VectorBytes<64>{});
}
#endif

// Calls work(VectorBytes<N>), for values that are stored as S. FP64 is only for checking, so it spares the
// compiler all but its GEMMs.
template <class S, class Work>
void vectorized([[maybe_unused]] Simd simd, const Work& work) {
  if constexpr (kIsBf16<S>) {
    run_with(Using<Simd::kAvx512Bf16>{}, work);
  } else {
#if defined(__x86_64__)
    if constexpr (std::is_same_v<S, float>) {
      if (simd >= Simd::kAvx512) return run_with(Using<Simd::kAvx512>{}, work);
      if (simd == Simd::kAvx2) return run_with(Using<Simd::kAvx2>{}, work);
    }
#endif
    run_with(Using<Simd::kPortable>{}, work);
  }
}

// The momentum of a weight whose gradient is always zero decays into subnormal numbers, which some CPUs
// handle a hundred times more slowly. While this object lives, its thread treats them as zero.
class FlushSubnormals {
#if defined(__x86_64__)
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushInputsAndResults); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace nnladder::v1
