// The first layer's two GEMMs, on a SparseBatch: x = s + 1 * background, with the background as a last row of
// s. So x * w is s * w plus that row's result, and in x^T * dy that row meets the sum of dy's rows.
//
// A pair of inputs keeps its weights, or their gradients, in eight registers. Each value that is loaded from
// y or dy then serves two multiply-adds.
#pragma once

#include "v1_cpu_sequential/parallel/sparse/sparse_batch.hpp"

namespace nnladder::v1 {

template <class T>
class SparseGemm {
 public:
  // A pair that is kept costs about as much as 1.4 dense ones, and storing it as much as 32 more outputs.
  static bool pays(double density, int outputs) {
    return 1.4 * density * (round_up(outputs, 32) + 32) < outputs;
  }

  SparseGemm(Simd simd, SparseBatch<T> batch, int most_rows, int outputs)
      : simd_(simd),
        x_(std::move(batch)),
        outputs_(outputs),
        panels_(round_up<std::size_t>(outputs, kWidestStrip) * (most_rows + 1)) {}

  SparseBatch<T>& batch() { return x_; }

  // y[rows][outputs] = x * w[inputs][outputs], plus `biases` unless they are null.
  void forward(const T* w, const T* biases, T* y) {
    for_each_strip([=, this]<class S>(const S strip) {
      using Vector = typename S::Vector;
      T* panel = panels_.data();
      std::fill_n(panel, (x_.rows() + 1) * S::kColumns, T{0});
      if (biases != nullptr)
        std::copy_n(biases + strip.first, strip.columns, panel + x_.rows() * S::kColumns);
      for (std::ptrdiff_t k = 0; k < x_.inputs(); k += 2) {
        Vector weights[2][kVectors];
        strip.load(w + k * outputs_, weights[0]);
        strip.load(w + std::min<std::ptrdiff_t>(k + 1, x_.inputs() - 1) * outputs_, weights[1]);
        for (const auto& entry : x_.pair_at(k)) {
          Vector* sums = S::row_of(panel, entry.row);
          const T left = entry.values[0];
          const T right = entry.values[1];
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) sums[v] = sums[v] + left * weights[0][v] + right * weights[1][v];
        }
      }
      for (std::ptrdiff_t row = 0; row < x_.rows(); ++row) {
        Vector sums[kVectors];
        for (int v = 0; v < kVectors; ++v)
          sums[v] = S::row_of(panel, row)[v] + S::row_of(panel, x_.rows())[v];
        strip.store(sums, y + row * outputs_);
      }
    });
  }

  // dy[rows][outputs], for `weight_gradient`.
  void set_output_gradient(const T* dy) {
    for_each_strip([=, this]<class S>(const S strip) {
      typename S::Vector sums[kVectors] = {};
      T* panel = panel_of(strip.first);
      for (std::ptrdiff_t row = 0; row < x_.rows(); ++row) {
        strip.load(dy + row * outputs_, S::row_of(panel, row));
        for (int v = 0; v < kVectors; ++v) sums[v] += S::row_of(panel, row)[v];
      }
      for (int v = 0; v < kVectors; ++v) S::row_of(panel, x_.rows())[v] = sums[v];
    });
  }

  // dw[count][outputs] = that many rows of x^T * dy, from `first` on, which is even.
  void weight_gradient(int first, int count, T* dw) {
    for_each_strip([=, this]<class S>(const S strip) {
      using Vector = typename S::Vector;
      T* panel = panel_of(strip.first);
      for (std::ptrdiff_t k = 0; k < count; k += 2) {
        x_.prefetch_more();
        Vector accumulators[2][kVectors] = {};
        for (const auto& entry : x_.pair_at(first + k)) {
          const Vector* dy = S::row_of(panel, entry.row);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            accumulators[0][v] += entry.values[0] * dy[v];
            accumulators[1][v] += entry.values[1] * dy[v];
          }
        }
        strip.store(accumulators[0], dw + k * outputs_);
        if (k + 1 < count) strip.store(accumulators[1], dw + (k + 1) * outputs_);
      }
    });
  }

 private:
  static constexpr int kVectors = 4;
  static constexpr int kWidestStrip = kVectors * 64 / sizeof(T);

  // As many outputs as kVectors registers hold. A panel is a strip of y or dy with its rows side by side, so
  // that it stays in the L1 cache.
  template <int kBytes>
  struct Strip {
    using Vector = typename VectorOf<T, kBytes>::Type;
    static constexpr int kColumns = kVectors * kBytes / sizeof(T);

    int first;
    int columns;  // fewer than kColumns at the edge

    static Vector* row_of(T* panel, std::ptrdiff_t row) {
      return reinterpret_cast<Vector*>(panel + row * kColumns);
    }
    void load(const T* row, Vector* to) const {
      T padded[kColumns];
      const T* from = row + first;
      if (columns < kColumns) {
        std::fill(std::copy_n(from, columns, padded), padded + kColumns, T{0});
        from = padded;
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) to[v] = reinterpret_cast<const Vector*>(from)[v];
    }
    void store(const Vector* from, T* row) const {
      T padded[kColumns];
      T* to = columns < kColumns ? padded : row + first;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) reinterpret_cast<Vector*>(to)[v] = from[v];
      if (columns < kColumns) std::copy_n(padded, columns, row + first);
    }
  };

  template <class Work>
  void for_each_strip(const Work& work) {
    vectorized(simd_, [work, outputs = outputs_](auto bytes) {
      using S = Strip<decltype(bytes)::value>;
      for (int first = 0; first < outputs; first += S::kColumns)
        work(S{first, std::min(S::kColumns, outputs - first)});
    });
  }

  T* panel_of(std::ptrdiff_t first_output) { return panels_.data() + first_output * (x_.rows() + 1); }

  Simd simd_;
  SparseBatch<T> x_;
  int outputs_;
  Aligned<T> panels_;
};

}  // namespace nnladder::v1
