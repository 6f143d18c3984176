// The two layouts that a GEMM's operands have, and the ways from one to the other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "common/portable.hpp"
#include "v1_cpu_sequential/parallel/kernels/lanes.hpp"

namespace nnladder::v1 {

using Offsets = std::vector<std::ptrdiff_t>;
using OffsetSpan = std::span<const std::ptrdiff_t>;

// offset(0) to offset(count - 1).
template <class Offset>
Offsets offsets_of(int count, const Offset& offset) {
  Offsets all(count);
  for (int i = 0; i < count; ++i) all[i] = offset(i);
  return all;
}

// Of the chunks of that many pixels; none if their channels have no padding.
inline Offsets widths_of(int pixels, int channels) {
  const int chunks = ceil_div(channels, kLanes);
  return offsets_of(channels % kLanes == 0 ? 0 : pixels * chunks,
                    [=](int i) { return std::min(kLanes, channels - i % chunks * kLanes); });
}

// Element (i, j) is data[rows[i] + chunks[j / 16] + j % 16]. With a row for each pixel and chunks for each
// tap of a filter, that is a picture's im2col matrix, which is so read where the picture lies.
template <class S>
struct Matrix {
  S* data;
  OffsetSpan rows;
  OffsetSpan chunks;
  OffsetSpan widths{};  // of each chunk without its padding, if that is worth skipping

  int row_count() const { return static_cast<int>(rows.size()); }
  int chunk_count() const { return static_cast<int>(chunks.size()); }
  int width(int chunk) const { return widths.empty() ? kLanes : static_cast<int>(widths[chunk]); }
  S* at(int row, int chunk) const { return data + rows[row] + chunks[chunk]; }

  // Up to `count` of them.
  Matrix with_rows(int first, int count) const {
    return {data, rows.subspan(first, std::min(count, row_count() - first)), chunks, widths};
  }
  Matrix with_chunks(int first, int count) const {
    count = std::min(count, chunk_count() - first);
    return {data, rows, chunks.subspan(first, count), widths.empty() ? widths : widths.subspan(first, count)};
  }
};

// A panel is 16 columns of a matrix, one row behind the other. The instructions for BF16 multiply pairs, so
// in that format each two rows are interleaved.
template <class S>
struct Panels {
  S* data;
  std::ptrdiff_t step;  // from one panel to the next

  S* at(std::ptrdiff_t row, int panel) const { return data + panel * step + row * kLanes; }
  Panels from(std::ptrdiff_t row, int panel) const { return {at(row, panel), step}; }
};

// A word is what a lane takes from an operand at once.
template <class S>
constexpr int kPerWord = kIsBf16<S> ? 2 : 1;

// Two rows of a panel.
template <class S>
void pack_rows(const S* first, const S* second, S* to) {
  store(to, load(first));
  store(to + kLanes, load(second));
}

// One row of the panel at `from`.
template <class T>
Lanes<T> panel_row(const T* from, std::ptrdiff_t row) {
  return load(from + row * kLanes);
}

#if defined(__x86_64__)
[[NNL_AVX512_BF16]] inline void pack_rows(const Bf16* first, const Bf16* second, Bf16* to) {
  const __m512i low = _mm512_maskz_cvtepu16_epi32(0xffff, _mm256_loadu_epi16(first));
  const __m512i high = _mm512_maskz_cvtepu16_epi32(0xffff, _mm256_loadu_epi16(second));
  _mm512_storeu_si512(to, low | _mm512_maskz_slli_epi32(0xffff, high, 16));
}

[[NNL_AVX512_BF16]] inline Lanes<float> panel_row(const Bf16* from, std::ptrdiff_t row) {
  const __m512i pairs = _mm512_loadu_si512(from + row / 2 * 2 * kLanes);
  const __m512i own = _mm512_maskz_sllv_epi32(0xffff, pairs, _mm512_set1_epi32(row % 2 == 0 ? 16 : 0));
  Lanes<float> values;
  _mm512_store_ps(values.at, _mm512_castsi512_ps(own & _mm512_set1_epi32(~0xffff)));
  return values;
}
#endif

constexpr int kSquare = kLanes * kLanes;

// Of 16 x 16 words, also in place. A perfect shuffle rotates the eight bits of each word's index by one, so
// four of them swap its row and its column.
template <class Word>
void transpose(const Word* from, Word* to) {
  const auto shuffle = [](const Word* deck, Word* shuffled) {
#pragma omp simd
    for (int i = 0; i < kSquare / 2; ++i) {
      shuffled[2 * i] = deck[i];
      shuffled[2 * i + 1] = deck[kSquare / 2 + i];
    }
  };
  alignas(64) Word odd[kSquare];
  alignas(64) Word even[kSquare];
  shuffle(from, odd);
  shuffle(odd, even);
  shuffle(even, odd);
  shuffle(odd, to);
}

}  // namespace nnladder::v1
