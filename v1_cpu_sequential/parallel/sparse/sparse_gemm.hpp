// The first layer's two GEMMs, on a SparseBatch: x = s + 1 * background, with the background as a last row of
// s. So x * w is s * w plus that row's result, and in x^T * dy that row meets the sum of dy's rows.
//
// A pair of inputs keeps its weights, or their gradients, in eight registers. Each value that is loaded from
// y or dy then serves two multiply-adds.
#pragma once

#include "v1_cpu_sequential/parallel/kernels/operands.hpp"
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
        copies_(round_up<std::size_t>(outputs, kWidestStrip) * (most_rows + 1)) {}

  SparseBatch<T>& batch() { return x_; }

  // y[rows][outputs] = x * w[inputs][outputs]
  void forward(const Panels<T> w, const Panels<T> y) {
    for_each_strip([=, this]<class S>(const S strip) {
      using Vector = typename S::Vector;
      T* copy = copies_.data();
      std::fill_n(copy, (x_.rows() + 1) * S::kColumns, T{0});
      for (std::ptrdiff_t k = 0; k < x_.inputs(); k += 2) {
        Vector weights[2][kVectors];
        strip.load(w.from(k, 0), weights[0]);
        strip.load(w.from(k + 1, 0), weights[1]);
        for (const auto& entry : x_.pair_at(k)) {
          Vector* sums = S::row_of(copy, entry.row);
          const T left = entry.values[0];
          const T right = entry.values[1];
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) sums[v] = sums[v] + left * weights[0][v] + right * weights[1][v];
        }
      }
      for (std::ptrdiff_t row = 0; row < x_.rows(); ++row) {
        Vector sums[kVectors];
        for (int v = 0; v < kVectors; ++v) sums[v] = S::row_of(copy, row)[v] + S::row_of(copy, x_.rows())[v];
        strip.store(sums, y.from(row, 0));
      }
    });
  }

  // dy[rows][outputs], for `weight_gradient`.
  void set_output_gradient(const Matrix<T> dy) {
    for_each_strip([=, this]<class S>(const S strip) {
      typename S::Vector sums[kVectors] = {};
      T* copy = copy_of(strip.first);
      for (std::ptrdiff_t row = 0; row < x_.rows(); ++row) {
        strip.load({dy.at(row, 0), kLanes}, S::row_of(copy, row));
        for (int v = 0; v < kVectors; ++v) sums[v] += S::row_of(copy, row)[v];
      }
      for (int v = 0; v < kVectors; ++v) S::row_of(copy, x_.rows())[v] = sums[v];
    });
  }

  // dw[count][outputs] = that many rows of x^T * dy, from `first` on. Both are even.
  void weight_gradient(int first, int count, const Panels<T> dw) {
    for_each_strip([=, this]<class S>(const S strip) {
      using Vector = typename S::Vector;
      T* copy = copy_of(strip.first);
      for (std::ptrdiff_t k = 0; k < count; k += 2) {
        x_.prefetch_more();
        Vector accumulators[2][kVectors] = {};
        for (const auto& entry : x_.pair_at(first + k)) {
          const Vector* dy = S::row_of(copy, entry.row);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) {
            accumulators[0][v] += entry.values[0] * dy[v];
            accumulators[1][v] += entry.values[1] * dy[v];
          }
        }
        strip.store(accumulators[0], dw.from(k, 0));
        strip.store(accumulators[1], dw.from(k + 1, 0));
      }
    });
  }

 private:
  static constexpr int kVectors = 4;
  static constexpr int kWidestStrip = kVectors * 64 / sizeof(T);

  // As many outputs as kVectors registers hold. A strip of y or dy is copied with its rows side by side, so
  // that it stays in the L1 cache.
  template <int kBytes>
  struct Strip {
    using Vector = typename VectorOf<T, kBytes>::Type;
    static constexpr int kColumns = kVectors * kBytes / sizeof(T);

    int first;
    int outputs;

    static Vector* row_of(T* strip, std::ptrdiff_t row) {
      return reinterpret_cast<Vector*>(strip + row * kColumns);
    }
    // Registers beyond the edge repeat the last one.
    Vector* in_first_row(const Panels<T>& matrix, int v) const {
      constexpr int kWidth = kColumns / kVectors;
      const unsigned column = std::min(first + v * kWidth, outputs - kWidth);
      return reinterpret_cast<Vector*>(matrix.at(0, column / kLanes) + column % kLanes);
    }
    void load(const Panels<T>& from, Vector* to) const {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) to[v] = *in_first_row(from, v);
    }
    void store(const Vector* from, const Panels<T>& to) const {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) *in_first_row(to, v) = from[v];
    }
  };

  template <class Work>
  void for_each_strip(const Work& work) {
    vectorized<T>(simd_, [work, outputs = outputs_](auto bytes) {
      using S = Strip<decltype(bytes)::value>;
      for (int first = 0; first < outputs; first += S::kColumns) work(S{first, outputs});
    });
  }

  T* copy_of(std::ptrdiff_t first_output) { return copies_.data() + first_output * (x_.rows() + 1); }

  Simd simd_;
  SparseBatch<T> x_;
  int outputs_;
  Aligned<T> copies_;
};

}  // namespace nnladder::v1
