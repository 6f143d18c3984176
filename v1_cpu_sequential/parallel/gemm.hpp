#pragma once

#include <cstddef>

#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::v1 {

// Element (row, column) is data[row * row_step + column * column_step].
template <class T>
struct Strided {
  const T* data;
  std::ptrdiff_t row_step;
  std::ptrdiff_t column_step;

  static Strided rows_of(const T* data, int width) { return {data, width, 1}; }
  Strided transposed() const { return {data, column_step, row_step}; }
};

// c[m][n] = a[m][k] * b[k][n], or += if `accumulate`. The rows of c are contiguous.
template <class T>
struct Gemm {
  Strided<T> a;
  Strided<T> b;
  T* c;
  int m;
  int n;
  int k;
  bool accumulate;
  const T* biases = nullptr;  // [n], added to each row of c in place of its old values
};

// On the calling thread.
template <class T>
void multiply(Simd simd, const Gemm<T>& gemm);

}  // namespace nnladder::v1
