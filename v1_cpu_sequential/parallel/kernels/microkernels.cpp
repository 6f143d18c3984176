// A core does two vector multiply-adds a cycle but only about as many loads. So a tile of c stays in
// registers, while each loaded value is used several times.
#include "v1_cpu_sequential/parallel/kernels/microkernels.hpp"

#include <algorithm>
#include <array>

namespace nnladder::v1 {
namespace {

// sums += one word of a, in every lane, times a register of b.
template <class Vector, class T>
void multiply_add(Vector& sums, const T* a, const T* b) {
  sums += *a * *reinterpret_cast<const typename VectorOf<T, sizeof(Vector)>::Type*>(b);
}

#if defined(__x86_64__)
// vdpbf16ps adds both of a word's products to an FP32 accumulator.
template <class Vector>
[[NNL_AVX512_BF16]] void multiply_add(Vector& sums, const Bf16* a, const Bf16* b) {
  const __m512 pair = _mm512_set1_ps(*reinterpret_cast<const float*>(a));
  sums = _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(pair),
                          reinterpret_cast<__m512bh>(_mm512_load_si512(b)));
}
#endif

// A tile has up to kTallest rows, and as many panels as kAccumulators registers of kBytes then hold.
template <class S, Simd kSimd, int kBytes, int kAccumulators, int kTallest>
class Tiles {
  using Vector = typename VectorOf<Real<S>, kBytes>::Type;
  static constexpr int kWidth = kBytes / sizeof(Real<S>);
  static constexpr int kPerPanel = kLanes / kWidth;

  // Rows beyond the edge repeat the last one, and are not stored.
  template <int kRows, int kPanels>
  static void tile(const Product<S>& p, int row, int panel) {
    constexpr int kVectors = kPanels * kPerPanel;
    const int rows = std::min(kRows, p.a.row_count() - row);
    const S* a[kRows];
    for (int i = 0; i < kRows; ++i) a[i] = p.a.data + p.a.rows[row + std::min(i, rows - 1)];
    Panels<S> b = p.b.from(0, panel);
    Vector accumulators[kRows][kVectors] = {};

    const auto add_word = [&](std::ptrdiff_t chunk, std::ptrdiff_t k) {
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v)
          multiply_add(accumulators[i][v], a[i] + chunk + k, b.at(k, v / kPerPanel) + v % kPerPanel * kWidth);
      }
    };
    for (int chunk = 0; chunk < p.a.chunk_count(); ++chunk, b = b.from(kLanes, 0)) {
      const std::ptrdiff_t offset = p.a.chunks[chunk];
#pragma GCC unroll 1  // four values at a time, up to the chunk's padding
      for (std::ptrdiff_t first = 0, width = p.a.width(chunk); first < width; first += 4) {
#pragma GCC unroll 4
        for (int k = 0; k < 4; k += kPerWord<S>) add_word(offset, first + k);
      }
    }

    const Panels<Real<S>> c = p.c.from(row, panel);
    const bool adds = p.adds;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        auto* to = reinterpret_cast<Vector*>(c.at(i, v / kPerPanel) + v % kPerPanel * kWidth);
        if (i < rows) *to = adds ? *to + accumulators[i][v] : accumulators[i][v];
      }
    }
  }

  // A tile is a function of its own because, inlined among the outer loops, it loses its registers to them.
  // Where one panel would be left over, the tile before leaves it a second.
  template <int kRows, int kPanels = std::clamp(kAccumulators / (kRows * kPerPanel), 1, 3)>
  static void across(const Product<S>& p, int row, int panel) {
    for (; p.panels - panel >= kPanels && (kPanels < 3 || p.panels - panel != 4); panel += kPanels)
      run_with(Using<kSimd>{}, [&p, row, panel](auto) { tile<kRows, kPanels>(p, row, panel); });
    if constexpr (kPanels > 1) across<kRows, kPanels - 1>(p, row, panel);
  }

 public:
  // Every tile adds in the same order, so a sample's result does not depend on its batch.
  static void multiply(const Product<S>& p) {
    for (int row = 0; row < p.a.row_count(); row += kTallest) {
      const int left = p.a.row_count() - row;
      if (left > kTallest / 2) {
        across<kTallest>(p, row, 0);
      } else {
        left > 1 ? across<std::max(kTallest / 2, 1)>(p, row, 0) : across<1>(p, row, 0);
      }
    }
  }
};

// Of 16 registers, 12 are accumulators, and of 32, 24. The others hold operands. The best come first.
// clang-format off
template <class S>
constexpr std::array<Microkernel<S>, 0> kTable{};

#if defined(__x86_64__)
template <>
constexpr std::array kTable<Bf16>{
    Microkernel<Bf16>{Simd::kAmx,        "AMX",          multiply_with_amx,                        kMostAmxChunks, 128},
    Microkernel<Bf16>{Simd::kAvx512Bf16, "AVX-512 BF16", Tiles<Bf16, Simd::kAvx512Bf16, 64, 24, 8>::multiply, 72, 64}};
template <>
constexpr std::array kTable<float>{
    Microkernel<float>{Simd::kAvx512,   "AVX-512", Tiles<float, Simd::kAvx512,   64, 24, 8>::multiply, 36, 32},
    Microkernel<float>{Simd::kAvx2,     "AVX2",    Tiles<float, Simd::kAvx2,     32, 12, 6>::multiply, 36, 16},
    Microkernel<float>{Simd::kPortable, "SSE2",    Tiles<float, Simd::kPortable, 16, 12, 3>::multiply, 36, 4}};
template <>
constexpr std::array kTable<double>{
    Microkernel<double>{Simd::kAvx512,   "AVX-512", Tiles<double, Simd::kAvx512,   64, 16, 8>::multiply, 18, 16},
    Microkernel<double>{Simd::kAvx2,     "AVX2",    Tiles<double, Simd::kAvx2,     32, 12, 3>::multiply, 18, 8},
    Microkernel<double>{Simd::kPortable, "SSE2",    Tiles<double, Simd::kPortable, 16, 8,  1>::multiply, 18, 2}};
#else
template <>
constexpr std::array kTable<float>{
    Microkernel<float>{Simd::kPortable, "NEON", Tiles<float, Simd::kPortable, 16, 24, 6>::multiply, 36, 8}};
template <>
constexpr std::array kTable<double>{
    Microkernel<double>{Simd::kPortable, "NEON", Tiles<double, Simd::kPortable, 16, 24, 3>::multiply, 18, 4}};
#endif
// clang-format on

}  // namespace

template <class S>
const Microkernel<S>& microkernel_for(Simd simd) {
  return *std::ranges::find_if(kTable<S>, [=](const Microkernel<S>& kernel) { return kernel.needs <= simd; });
}

template const Microkernel<double>& microkernel_for(Simd);
template const Microkernel<float>& microkernel_for(Simd);
#if defined(__x86_64__)
template const Microkernel<Bf16>& microkernel_for(Simd);
#endif

}  // namespace nnladder::v1
