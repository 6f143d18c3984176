// A first dense layer with many inputs, split by inputs in the forward pass too (split-K). Each worker then
// reads only the weights that it updates, so these stay on their core, and only partial outputs cross. The
// layer also skips the inputs that equal their usual value, if most do (sparse/).
#pragma once

#include <optional>

#include "v1_cpu_sequential/parallel/ops/dense.hpp"
#include "v1_cpu_sequential/parallel/ops/input.hpp"
#include "v1_cpu_sequential/parallel/sparse/sparse_gemm.hpp"

namespace nnladder::v1 {

template <class S>
class SplitDense final : public Dense<S> {
 public:
  using T = Real<S>;

  // With a background, it is sparse.
  SplitDense(const Setup<S>& setup, Buffer<T>* logits, const Samples& samples,
             const std::optional<Background<T>>& background)
      : Dense<S>(setup, logits, false), partial_step_(round_up(setup.rows, kLanes) * kLanes) {
    for (int worker = 0; worker < this->worker_count(); ++worker) {
      const Range inputs = inputs_of(worker, samples);
      const Geometry own{{1, 1, inputs.size(), round_up(inputs.size(), kLanes)}};
      Share& share = shares_.emplace_back(Share{Aligned<T>(partial_step_ * this->panels()),
                                                Buffer<S>(own, {background ? 0 : setup.rows}),
                                                own.samples(setup.rows), own.chunks(1, 1)});
      if (!background) continue;
      share.sparse.emplace(setup.weights.simd(),
                           SparseBatch<T>(samples, *background, inputs.first, inputs.size(), setup.rows),
                           setup.rows, this->layer_.out.pitch);
    }
  }

  bool prepares() const override { return true; }

  void prepare(int worker, const Step& step) override {
    Share& own = shares_[worker];
    const Range inputs = inputs_of(worker, step.samples);
    const Panels<S> weights = this->weights.forward(0).from(inputs.first, 0);
    if constexpr (!kIsBf16<S>) {
      if (own.sparse) {
        own.sparse->batch().compress(this->weights.simd(), step.order, step.next_order);
        return own.sparse->forward(weights, partial(worker));
      }
    }
    for_each_sample(step, {0, step.batch.rows}, inputs, [&](int row, int sample) {
      read_features(this->weights.simd(), step.samples, sample, inputs, own.inputs.at(row));
    });
    this->gemm(worker).multiply(
        {own.matrix(step.batch.rows), weights, partial(worker), this->panels(), false});
  }

  void forward(const Part& part) override {
    const Panels<T> sums = partial(part.worker).from(part.first, 0);
    this->with_simd([&](auto) {
      for (int other = 0; other < this->worker_count(); ++other) {
        for (int panel = 0; panel < this->panels() && other != part.worker; ++panel)
          add_to(sums.at(0, panel), partial(other).at(part.first, panel), part.rows * kLanes);
      }
    });
    this->gemm(part.worker).finish(sums, part.rows, this->panels(), this->epilogue(part));
  }

 private:
  struct alignas(64) Share {
    Aligned<T> partial_outputs;
    Buffer<S> inputs;
    Offsets rows;
    Offsets chunks;
    std::optional<SparseGemm<T>> sparse{};  // in place of `inputs`

    Matrix<S> matrix(int count) { return {inputs.at(0), std::span(rows).first(count), chunks}; }
  };

  Range inputs_of(int worker, const Samples& samples) const {
    const Range chunks = this->chunks_of(worker);
    return {chunks.first * kLanes, std::min(chunks.end * kLanes, samples.features)};
  }
  Panels<T> partial(int worker) { return {shares_[worker].partial_outputs.data(), partial_step_}; }

  void weight_gradient(int worker, Range chunks, const Matrix<S>& dy, const Panels<T>& gradient) override {
    Share& own = shares_[worker];
    const int first = chunks.first - this->chunks_of(worker).first;

    if constexpr (!kIsBf16<S>) {
      if (own.sparse) {
        if (first == 0) own.sparse->set_output_gradient(dy);
        return own.sparse->weight_gradient(first * kLanes, chunks.size() * kLanes, gradient);
      }
    }
    this->gemm(worker).multiply_transposed(own.matrix(dy.row_count()).with_chunks(first, chunks.size()), dy,
                                           gradient, false);
  }

  std::ptrdiff_t partial_step_;
  std::vector<Share> shares_;
};

}  // namespace nnladder::v1
