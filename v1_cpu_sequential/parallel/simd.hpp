// One binary for every x86-64: a loop is compiled once for each instruction set, and chosen at run time.
#pragma once

#include <new>
#include <type_traits>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {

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

template <class T>
Aligned<T> aligned(const std::vector<T>& values) {
  return {values.begin(), values.end()};
}

// `flatten` inlines all of `work` into a function that may use the wider instructions. Nothing else in
// the program is compiled with them, so nothing else can reach a CPU that lacks them.
template <class Work>
[[gnu::noinline, gnu::flatten]] void run_with(VectorBytes<16> bytes, const Work& work) {
  work(bytes);
}

#if defined(__x86_64__)
template <class Work>
[[gnu::noinline, gnu::flatten, gnu::target("avx2,fma")]] void run_with(VectorBytes<32> bytes,
                                                                       const Work& work) {
  work(bytes);
}

template <class Work>
[[gnu::noinline, gnu::flatten, gnu::target("avx512f,avx512vl,avx512bw,fma")]] void run_with(
    VectorBytes<64> bytes, const Work& work) {
  work(bytes);
}
#endif

// Calls work(VectorBytes<N>).
template <class Work>
void vectorized([[maybe_unused]] Simd simd, const Work& work) {
#if defined(__x86_64__)
  if (simd == Simd::kAvx512) return run_with(VectorBytes<64>{}, work);
  if (simd == Simd::kAvx2) return run_with(VectorBytes<32>{}, work);
#endif
  run_with(VectorBytes<16>{}, work);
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
