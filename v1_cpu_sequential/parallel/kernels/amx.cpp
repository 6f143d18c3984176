// AMX has eight registers of 16 rows x 64 bytes, and one instruction that multiplies two of them into a
// third: 16 x 32 values of BF16 by 32 x 16, into 16 x 16 of FP32. Four hold a tile of c, and two each a and
// b.
#include "v1_cpu_sequential/parallel/kernels/microkernels.hpp"

#if defined(__x86_64__)
#define NNL_AMX gnu::target("avx512f,avx512bw,amx-tile,amx-bf16")

namespace nnladder::v1 {
namespace {

constexpr int kRowBytes = 64;
constexpr int kDepth = 2 * kLanes;

struct alignas(64) Configuration {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr Configuration kConfiguration;

// A register's rows have to be evenly spaced, which a convolution's are not. So 32 rows of a are gathered
// here, in the L1 cache, and serve all the panels.
struct alignas(64) Gathered {
  Bf16 at[kMostAmxChunks / 2][2 * kLanes][kDepth];
};

// Where each two chunks are neighbours, one copy takes both.
[[NNL_AMX]] void gather(const Matrix<Bf16> a, Gathered& to) {
  bool has_pairs = a.chunk_count() % 2 == 0;
  for (int j = 0; has_pairs && j < a.chunk_count(); j += 2)
    has_pairs = a.chunks[j + 1] == a.chunks[j] + kLanes;
  for (int i = 0; i < a.row_count(); ++i) {
    const Bf16* row = a.data + a.rows[i];
    for (int j = 0; j < a.chunk_count(); j += 2) {
      Bf16* pair = to.at[j / 2][i];
      if (has_pairs) {
        _mm512_store_si512(pair, _mm512_loadu_si512(row + a.chunks[j]));
      } else {
        copy_lanes(row + a.chunks[j], pair);
        copy_lanes(j + 1 < a.chunk_count() ? row + a.chunks[j + 1] : kZeros<Bf16>, pair + kLanes);
      }
    }
  }
  asm volatile("" ::: "memory");  // g++ does not know that a tile's load reads memory
}

// The instructions take their registers' numbers as literals.
template <bool kTall, bool kWide>
[[NNL_AMX]] void tile(const Gathered& a, int steps, Panels<Bf16> b, Panels<float> c, bool adds) {
  if (adds) {
    _tile_loadd(0, c.at(0, 0), kRowBytes);
    if (kWide) _tile_loadd(1, c.at(0, 1), kRowBytes);
    if (kTall) _tile_loadd(2, c.at(kLanes, 0), kRowBytes);
    if (kTall && kWide) _tile_loadd(3, c.at(kLanes, 1), kRowBytes);
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (int step = 0; step < steps; ++step) {
    _tile_loadd(4, a.at[step][0], kRowBytes);
    _tile_loadd(6, b.at(step * kDepth, 0), kRowBytes);
    _tile_dpbf16ps(0, 4, 6);
    if (kWide) _tile_loadd(7, b.at(step * kDepth, 1), kRowBytes);
    if (kWide) _tile_dpbf16ps(1, 4, 7);
    if (kTall) _tile_loadd(5, a.at[step][kLanes], kRowBytes);
    if (kTall) _tile_dpbf16ps(2, 5, 6);
    if (kTall && kWide) _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, c.at(0, 0), kRowBytes);
  if (kWide) _tile_stored(1, c.at(0, 1), kRowBytes);
  if (kTall) _tile_stored(2, c.at(kLanes, 0), kRowBytes);
  if (kTall && kWide) _tile_stored(3, c.at(kLanes, 1), kRowBytes);
}

template <bool kTall>
[[NNL_AMX]] void across(const Product<Bf16>& p, const Gathered& a, int row) {
  const int steps = ceil_div(p.a.chunk_count(), 2);
  for (int panel = 0; panel < p.panels; panel += 2) {
    (panel + 1 < p.panels ? tile<kTall, true> : tile<kTall, false>)(a, steps, p.b.from(0, panel),
                                                                    p.c.from(row, panel), p.adds);
  }
}

// Rows beyond the edge multiply whatever was left in `a`, into rows of c that nobody reads.
[[NNL_AMX]] void multiply(const Product<Bf16>& p) {
  _tile_loadconfig(&kConfiguration);
  Gathered a;
  for (int row = 0; row < p.a.row_count(); row += 2 * kLanes) {
    gather(p.a.with_rows(row, 2 * kLanes), a);
    p.a.row_count() - row > kLanes ? across<true>(p, a, row) : across<false>(p, a, row);
  }
  _tile_release();
}

}  // namespace

void multiply_with_amx(const Product<Bf16>& product) { multiply(product); }

}  // namespace nnladder::v1
#endif
