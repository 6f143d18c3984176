#include "v1_cpu_sequential/parallel/kernels/gemm.hpp"

#include <algorithm>

namespace nnladder::v1 {
namespace {

constexpr int kBlockRows = 192;  // a multiple of every tile's rows, and of a window's
constexpr int kBlockPanels = 12;
constexpr int kMostPackedRows = 512;
constexpr int kRowsAhead = 8;

// The size of the fewest even pieces that are at most `most`, as a multiple of `unit`.
int piece_of(int count, int most, int unit = 1) {
  return count <= most ? most : round_up(ceil_div(count, ceil_div(count, most)), unit);
}

// A panel's step. The spare rows keep panels from falling on the same sets of the cache.
std::ptrdiff_t step_for(int rows) { return (rows + kLanes) * kLanes; }

}  // namespace

template <class S>
Gemm<S>::Gemm(Simd simd)
    : simd_(simd), kernel_(microkernel_for<S>(simd)), sums_(step_for(kBlockRows) * kBlockPanels) {}

template <class S>
void Gemm<S>::reserve(int rows, int a_chunks, int b_chunks) {
  packed_rows_ = std::max(packed_rows_, std::min(round_up(rows, 2 * kLanes), kMostPackedRows));
  a_chunks = std::max(a_chunks, static_cast<int>(transposed_rows_.size()) / kLanes);
  const std::ptrdiff_t step = step_for(packed_rows_);
  packed_a_.resize(a_chunks * step);
  packed_b_.resize(std::max<std::size_t>(packed_b_.size(), std::min(b_chunks, kBlockPanels) * step));
  constexpr int kWidth = kLanes * kPerWord<S>;  // of a transposed square
  transposed_rows_ =
      offsets_of(a_chunks * kLanes, [=](int i) { return i / kLanes * step + i % kLanes * kWidth; });
  transposed_chunks_ = offsets_of(packed_rows_ / kLanes, [](int j) {
    return j / kPerWord<S> * kLanes * kWidth + j % kPerWord<S> * kLanes;
  });
}

template <class S>
void Gemm<S>::multiply(const Product<S>& p) const {
  const int chunks = piece_of(p.a.chunk_count(), kernel_.most_chunks, 2);
  for (int first = 0; first == 0 || first < p.a.chunk_count(); first += chunks) {
    kernel_.multiply(
        {p.a.with_chunks(first, chunks), p.b.from(first * kLanes, 0), p.c, p.panels, p.adds || first > 0});
  }
}

template <class S>
void Gemm<S>::multiply(const Matrix<S>& a, const Panels<S>& b, const Epilogue<S>& epilogue) {
  const Panels<T> sums{sums_.data(), step_for(kBlockRows)};
  const int all_panels = epilogue.y.chunk_count();
  const int most_panels = piece_of(all_panels, kBlockPanels, 3);
  for (int panel = 0; panel < all_panels; panel += most_panels) {
    const int panels = std::min(most_panels, all_panels - panel);
    for (int row = 0; row < a.row_count(); row += kBlockRows) {
      const Matrix<S> block = a.with_rows(row, kBlockRows);
      multiply({block, b.from(0, panel), sums, panels, false});
      finish(sums, block.row_count(), panels, epilogue, row, panel);
    }
  }
}

template <class S>
void Gemm<S>::finish(Panels<T> sums, int rows, int panels, const Epilogue<S>& epilogue, int first_row,
                     int first_panel) const {
  vectorized<S>(simd_, [=, e = epilogue](auto) {
    const int window = e.pools ? 4 : 1;
    for (int row = 0, y_row = first_row / window; row < rows; row += window, ++y_row) {
      for (int panel = 0; panel < panels; ++panel) {
        const int channel = (first_panel + panel) * kLanes;
        const std::ptrdiff_t at = e.y.rows[y_row] + e.y.chunks[first_panel + panel];
        // Another core may have read these lines. Stores would wait for it to give them up one by one.
        __builtin_prefetch(e.y.at(std::min(y_row + kRowsAhead, e.y.row_count() - 1), first_panel + panel), 1);
        Lanes<T> values = load(sums.at(row, panel));
        if (e.pools) {
          Lanes<T> argmax;
          each_lane([&, others = sums.at(row, panel)](int i) {
            argmax[i] = 0;
#pragma GCC unroll 3
            for (int place = 1; place < 4; ++place) {
              const T other = others[place * kLanes + i];
              argmax[i] = beats(other, values[i]) ? static_cast<T>(place) : argmax[i];
              values[i] = beats(other, values[i]) ? other : values[i];
            }
          });
          if (e.argmax != nullptr) store(e.argmax + at, argmax);
        }
        if (e.biases != nullptr) each_lane([&](int i) { values[i] += e.biases[channel + i]; });
        activate_lanes(e.activation, values, e.channels - channel);
        e.unrounded != nullptr ? store(e.unrounded + at, values) : store(e.y.data + at, values);
      }
    }
  });
}

// Each chunk becomes a panel, filled up with zeros to whole squares of 16 x 16 words.
template <class S>
void Gemm<S>::pack(const Matrix<S>& from, const Panels<S>& to, bool transposes) const {
  vectorized<S>(simd_, [=](auto) {
    constexpr int kSquareRows = kLanes * kPerWord<S>;
    for (int first = 0, rows = from.row_count(); first < rows; first += kSquareRows) {
      for (int chunk = 0; chunk < from.chunk_count(); ++chunk) {
        const S* column = from.data + from.chunks[chunk];
        const auto row = [&](int i) { return i < rows ? column + from.rows[i] : kZeros<S>; };
        for (int i = first; i < first + kSquareRows; i += 2) pack_rows(row(i), row(i + 1), to.at(i, chunk));
        auto* square = reinterpret_cast<T*>(to.at(first, chunk));
        if (transposes) transpose(square, square);
      }
    }
  });
}

template <class S>
void Gemm<S>::multiply_transposed(const Matrix<S>& a, const Matrix<S>& b, const Panels<T>& c, bool adds) {
  const Panels<S> packed_b{packed_b_.data(), step_for(packed_rows_)};
  const Matrix<S> transposed{packed_a_.data(), transposed_rows_, transposed_chunks_};
  // AMX writes whole registers, so it must be given the padding's zeros.
  const int last = a.chunk_count() - 1;
  const int c_rows = last * kLanes + (kernel_.needs == Simd::kAmx ? kLanes : a.width(last));
  const int rows = piece_of(a.row_count(), packed_rows_, 2 * kLanes);
  const int panels = piece_of(b.chunk_count(), static_cast<int>(packed_b_.size() / packed_b.step));
  for (int row = 0; row < a.row_count(); row += rows) {
    const Matrix<S> a_block = a.with_rows(row, rows);
    pack(a_block, {packed_a_.data(), packed_b.step}, true);
    for (int panel = 0; panel < b.chunk_count(); panel += panels) {
      const Matrix<S> b_block = b.with_rows(row, rows).with_chunks(panel, panels);
      pack(b_block, packed_b, false);
      multiply({transposed.with_rows(0, c_rows).with_chunks(0, ceil_div(a_block.row_count(), kLanes)),
                packed_b, c.from(0, panel), b_block.chunk_count(), adds || row > 0});
    }
  }
}

template class Gemm<double>;
template class Gemm<float>;
#if defined(__x86_64__)
template class Gemm<Bf16>;
#endif

}  // namespace nnladder::v1
