// What a dense layer and a convolution share: the epilogue, and the biases.
#pragma once

#include "v1_cpu_sequential/parallel/ops/op.hpp"

namespace nnladder::v1 {

template <class T>
void add_to(T* sums, const T* more, std::ptrdiff_t count) {
#pragma omp simd
  for (std::ptrdiff_t i = 0; i < count; ++i) sums[i] += more[i];
}

template <class S>
class GemmOp : public Op<S> {
 protected:
  using T = Real<S>;
  using Op<S>::layer_;

  explicit GemmOp(const Setup<S>& setup)
      : Op<S>(setup),
        bias_gradients_(setup.trains ? setup.workers.size() : 0, Aligned<T>(layer_.out.pitch)) {}

  int panels() const { return layer_.out.pitch / kLanes; }

  Epilogue<S> epilogue_into(const Matrix<S>& y) const {
    return {.y = y,
            .pools = this->pools,
            .biases = layer_.has_biases ? this->weights.master(layer_.biases()) : nullptr,
            .activation = this->activation,
            .channels = layer_.out.channels};
  }

  void pass_epilogue(const Part& part) {
    Aligned<T>& sums = bias_gradients_[part.worker];
    if (part.begins_share) std::ranges::fill(sums, 0);
    this->pass_activation(part, layer_.trains_biases ? sums.data() : nullptr);
  }

  void update_biases(int worker, const Step& step, const StepRates<T>& rates) {
    if (worker != 0 || !layer_.trains_biases) return;
    T* sums = bias_gradients_[0].data();
    for (int other = 1; other < step.shares; ++other)
      add_to(sums, bias_gradients_[other].data(), layer_.out.pitch);
    this->weights.update(rates, sums, layer_.biases(), layer_.out.pitch);
  }

 private:
  std::vector<Aligned<T>> bias_gradients_;  // of each worker's rows
};

}  // namespace nnladder::v1
