// A matrix without its zeros, in compressed sparse rows (CSR). One-hot columns, word counts and line drawings
// are mostly zeros, and a GEMM need not multiply those.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "v1_cpu_sequential/simd.hpp"

namespace nnladder::v1 {

template <class T>
class Sparse {
 public:
  Sparse() = default;
  // Room for any matrix of that size that `compress` accepts, either way round.
  Sparse(std::size_t rows, std::size_t columns)
      : starts_(std::max(rows, columns) + 2), entries_(rows * columns / kOneIn + columns) {}

  // Returns false if too few values are zero. Each value here costs a load of b, which a dense tile shares.
  bool compress(Simd simd, const T* dense, int rows, int columns) {
    bool fits = true;
    vectorized(simd, [&](auto) {
      Entry* next = entries_.data();
      for (int row = 0; row < rows && fits; ++row, dense += columns) {
        next = append_row(dense, columns, next);
        starts_[row + 1] = static_cast<int>(next - entries_.data());
        fits = starts_[row + 1] <= rows * columns / kOneIn;
      }
    });
    return fits;
  }

  // A counting sort.
  void transpose(const Sparse& other, int rows, int columns) {
    std::ranges::fill(starts_, 0);
    for (int i = 0; i < other.starts_[rows]; ++i) ++starts_[other.entries_[i].column + 2];
    std::partial_sum(starts_.begin(), starts_.begin() + columns + 1, starts_.begin());
    for (int row = 0; row < rows; ++row) {
      for (int i = other.starts_[row]; i < other.starts_[row + 1]; ++i)
        entries_[starts_[other.entries_[i].column + 1]++] = {row, other.entries_[i].value};
    }
  }

  // c[rows][n] = that many rows from `first` on, times b[][n], plus `biases` unless they are null.
  void multiply(Simd simd, int first, int rows, const T* b, int n, const T* biases, T* c) const {
    const Product product{&starts_[first], entries_.data(), rows, b, n, biases, c};
    vectorized(simd, [product](auto bytes) {
      constexpr int kBytes = decltype(bytes)::value;
      int column = product.template strips<kBytes, 8>(0);
      column = product.template strips<kBytes, 2>(column);
      column = product.template strips<kBytes, 1>(column);
      product.template strips<sizeof(T), 1>(column);
    });
  }

 private:
  static constexpr int kOneIn = 3;

  struct Entry {
    int column;
    T value;
  };

  // SIMD finds the values to keep, 32 at a time, as the bits of a mask.
  static Entry* append_row(const T* values, int columns, Entry* next) {
    constexpr int kRun = 32;
    for (int first = 0; first < columns; first += kRun) {
      const int count = std::min(kRun, columns - first);
      std::uint32_t mask = 0;
#pragma omp simd reduction(| : mask)
      for (int i = 0; i < count; ++i) mask |= static_cast<std::uint32_t>(values[first + i] != 0) << i;
      for (; mask != 0; mask &= mask - 1) {
        const int column = first + std::countr_zero(mask);
        *next++ = {column, values[column]};
      }
    }
    return next;
  }

  struct Product {
    const int* starts;
    const Entry* entries;
    int rows;
    const T* b;
    int n;
    const T* biases;
    T* c;

    // As many whole strips of kVectors registers as there are. Returns the first column that it left.
    template <int kBytes, int kVectors>
    int strips(int column) const {
      using Vector = typename VectorOf<T, kBytes>::Type;
      constexpr int kLanes = kBytes / sizeof(T);
      for (; column + kVectors * kLanes <= n; column += kVectors * kLanes) {
        for (std::ptrdiff_t row = 0; row < rows; ++row) {
          Vector accumulators[kVectors] = {};
          for (int i = starts[row]; i < starts[row + 1]; ++i) {
            const T* from = b + std::ptrdiff_t{entries[i].column} * n + column;
#pragma GCC unroll 8
            for (int v = 0; v < kVectors; ++v)
              accumulators[v] += entries[i].value * reinterpret_cast<const Vector*>(from)[v];
          }
#pragma GCC unroll 8
          for (int v = 0; v < kVectors; ++v) {
            if (biases != nullptr) accumulators[v] += reinterpret_cast<const Vector*>(biases + column)[v];
            reinterpret_cast<Vector*>(c + row * n + column)[v] = accumulators[v];
          }
        }
      }
      return column;
    }
  };

  std::vector<int> starts_;  // of each row's entries, and of the end
  std::vector<Entry> entries_;
};

}  // namespace nnladder::v1
