// Channels are padded to a multiple of 16, and every loop takes 16 at a time. That is one register of
// AVX-512, or two of AVX2.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "v1_cpu_sequential/parallel/kernels/simd.hpp"

namespace nnladder::v1 {

constexpr int kLanes = 16;

template <class T>
struct alignas(64) Lanes {
  T at[kLanes];

  T& operator[](int lane) { return at[lane]; }
  T operator[](int lane) const { return at[lane]; }
};

template <class S>
constexpr S kZeros[kLanes] = {};

template <class Visit>
void each_lane(const Visit& visit) {
#pragma omp simd
  for (int i = 0; i < kLanes; ++i) visit(i);
}

template <class T>
Lanes<T> load(const T* from) {
  Lanes<T> values;
  each_lane([&](int i) { values[i] = from[i]; });
  return values;
}

template <class T>
void store(T* to, const Lanes<T>& values) {
  each_lane([&](int i) { to[i] = values[i]; });
}

#if defined(__x86_64__)
// BF16 is a float's upper half.
[[NNL_AVX512_BF16]] inline Lanes<float> load(const Bf16* from) {
  Lanes<float> values;
  const __m256i halves = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  const __m512i words = _mm512_maskz_slli_epi32(0xffff, _mm512_maskz_cvtepu16_epi32(0xffff, halves), 16);
  _mm512_store_ps(values.at, _mm512_castsi512_ps(words));
  return values;
}

[[NNL_AVX512_BF16]] inline void store(Bf16* to, const Lanes<float>& values) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(_mm512_load_ps(values.at))));
}
#endif

template <class S>
void copy_lanes(const S* from, S* to) {
  using Half = typename VectorOf<char, 32>::Type;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kLanes * sizeof(S) / sizeof(Half); ++i)
    reinterpret_cast<Half*>(to)[i] = reinterpret_cast<const Half*>(from)[i];
}

}  // namespace nnladder::v1
