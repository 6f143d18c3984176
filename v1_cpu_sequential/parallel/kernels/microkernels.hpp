// The innermost loops of a GEMM: one for each instruction set and number format.
#pragma once

#include "v1_cpu_sequential/parallel/kernels/operands.hpp"

namespace nnladder::v1 {

// c = a * b, or c += a * b, on the calling thread. The rows of c are allocated 16 at a time. Behind each
// panel of b, 16 more rows can be read.
template <class S>
struct Product {
  Matrix<S> a;
  Panels<S> b;
  Panels<Real<S>> c;
  int panels;
  bool adds;
};

template <class S>
struct Microkernel {
  Simd needs;
  const char* name;
  void (*multiply)(const Product<S>&);
  int most_chunks;   // of a, in one product
  double per_cycle;  // multiply-adds, roughly
};

// The best of those that `simd` allows.
template <class S>
const Microkernel<S>& microkernel_for(Simd simd);

constexpr int kMostAmxChunks = 32;
void multiply_with_amx(const Product<Bf16>& product);

}  // namespace nnladder::v1
