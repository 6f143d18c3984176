// A thread's GEMMs. They are cut into blocks whose operands stay in its L2 cache, and each block's sums are
// finished while they are still there.
#pragma once

#include "v1_cpu_sequential/parallel/kernels/activation.hpp"
#include "v1_cpu_sequential/parallel/kernels/microkernels.hpp"

namespace nnladder::v1 {

// What becomes of the sums, in this order.
template <class S>
struct Epilogue {
  Matrix<S> y;
  bool pools = false;   // each four rows are a window, and give one of y
  S* argmax = nullptr;  // which of them, laid out like y
  const Real<S>* biases = nullptr;
  Activation activation = Activation::kLinear;
  int channels = 0;              // without the padding
  Real<S>* unrounded = nullptr;  // takes the result in y's place
};

template <class S>
class Gemm {
 public:
  using T = Real<S>;

  explicit Gemm(Simd simd);

  // Makes room for `multiply_transposed` on operands of up to that size.
  void reserve(int rows, int a_chunks, int b_chunks);

  void multiply(const Product<S>& product) const;

  // y = epilogue(a * b)
  void multiply(const Matrix<S>& a, const Panels<S>& b, const Epilogue<S>& epilogue);

  // The epilogue alone, for `rows` rows of sums, which start at that row and panel of the whole.
  void finish(Panels<T> sums, int rows, int panels, const Epilogue<S>& epilogue, int first_row = 0,
              int first_panel = 0) const;

  // c = a^T * b, or c += a^T * b: a weight gradient. It may leave the rows of c alone that are padding in a.
  void multiply_transposed(const Matrix<S>& a, const Matrix<S>& b, const Panels<T>& c, bool adds);

 private:
  void pack(const Matrix<S>& from, const Panels<S>& to, bool transposes) const;

  Simd simd_;
  const Microkernel<S>& kernel_;
  Aligned<T> sums_;
  Aligned<S> packed_a_;
  Aligned<S> packed_b_;
  int packed_rows_ = 0;
  Offsets transposed_rows_;  // of packed_a_, as a matrix
  Offsets transposed_chunks_;
};

}  // namespace nnladder::v1
