// A dense layer. Its weight gradient waits until all rows are back. Each worker then makes the part for its
// own share of the inputs, and updates it while it is still in the cache.
#pragma once

#include "v1_cpu_sequential/parallel/ops/gemm_op.hpp"

namespace nnladder::v1 {

template <class S>
class Dense : public GemmOp<S> {
 public:
  using T = Real<S>;

  // If there are `logits`, they take the output without rounding.
  Dense(const Setup<S>& setup, Buffer<T>* logits)
      : GemmOp<S>(setup),
        logits_(logits),
        x_rows_(x.geometry.samples(setup.rows)),
        x_chunks_(x.geometry.chunks(x.geometry.extent.height, x.geometry.extent.width, x.pixels[0])),
        y_rows_(y.geometry.pixels(setup.rows)),
        chunks_at_once_(std::min(std::clamp(kMostSquares / this->panels(), 1, kMostChunks),
                                 ceil_div(layer_.depth / kLanes, this->worker_count()))) {
    if (!setup.trains) return;
    for (Worker<S>& worker : setup.workers) {
      worker.gemm.reserve(setup.rows, chunks_at_once_, this->panels());
      worker.reserve_gradient(static_cast<std::size_t>(chunks_at_once_) * this->panels() * kSquare);
    }
  }

  void forward(const Part& part) override {
    gemm(part.worker)
        .multiply(inputs(x.values.of(part), part.rows), this->weights.forward(this->index), epilogue(part));
  }

  void backward(const Part& part) override {
    this->pass_epilogue(part);
    if (!this->passes_back()) return;
    gemm(part.worker)
        .multiply(outputs(y.gradients.of(part), part.rows), this->weights.transposed(this->index),
                  {inputs(x.gradients.of(part), part.rows)});
  }

  void update(int worker, const Step& step, const StepRates<T>& rates) override {
    const Range own = chunks_of(worker);
    for (int first = own.first; first < own.end; first += chunks_at_once_) {
      const Range chunks{first, std::min(own.end, first + chunks_at_once_)};
      const Panels<T> gradient{this->workers[worker].gradient.data(), chunks.size() * kSquare};
      weight_gradient(worker, step.batch.rows, chunks, gradient);
      for (int panel = 0; panel < this->panels(); ++panel) {
        this->weights.update_panel(rates, gradient.at(0, panel), this->index, panel, first * kLanes,
                                   chunks.size() * kLanes);
      }
    }
    this->update_biases(worker, step, rates);
  }

 protected:
  using Op<S>::layer_;
  using Op<S>::x;
  using Op<S>::y;

  virtual void weight_gradient(int worker, int rows, Range chunks, const Panels<T>& gradient) {
    gemm(worker).multiply_transposed(inputs(x.values.at(0), rows).with_chunks(chunks.first, chunks.size()),
                                     outputs(y.gradients.at(0), rows), gradient, false);
  }

  Gemm<S>& gemm(int worker) { return this->workers[worker].gemm; }
  Range chunks_of(int worker) const { return share_of(layer_.depth / kLanes, worker, this->worker_count()); }
  Matrix<S> inputs(S* first, int rows) const { return {first, std::span(x_rows_).first(rows), x_chunks_}; }
  Matrix<S> outputs(S* first, int rows) const { return {first, std::span(y_rows_).first(rows), y.channels}; }

  Epilogue<S> epilogue(const Part& part) const {
    Epilogue<S> all = this->epilogue_into(outputs(y.values.of(part), part.rows));
    all.unrounded = logits_ != nullptr ? logits_->of(part) : nullptr;
    return all;
  }

 private:
  // Of the weight gradient at once.
  static constexpr int kMostSquares = 4096;
  static constexpr int kMostChunks = 24;

  Buffer<T>* logits_;
  Offsets x_rows_;
  Offsets x_chunks_;
  Offsets y_rows_;
  int chunks_at_once_;
};

}  // namespace nnladder::v1
