// A dense layer. Its weight gradient waits until all rows are back. Each worker then makes its own rectangle
// of it, and updates those weights while that is still in the cache.
#pragma once

#include "v1_cpu_sequential/parallel/ops/gemm_op.hpp"

namespace nnladder::v1 {

template <class S>
class Dense : public GemmOp<S> {
 public:
  using T = Real<S>;

  // If there are `logits`, they take the output without rounding.
  Dense(const Setup<S>& setup, Buffer<T>* logits, bool splits_outputs = true)
      : GemmOp<S>(setup),
        logits_(logits),
        x_rows_(x.geometry.samples(setup.rows)),
        x_chunks_(x.geometry.chunks(x.geometry.extent.height, x.geometry.extent.width, x.pixels[0])),
        y_rows_(y.geometry.pixels(setup.rows)),
        across_(splits_outputs ? best_across() : 1) {
    const int panels = ceil_div(this->panels(), across_);
    const int chunks = ceil_div(layer_.depth / kLanes, this->worker_count() / across_);
    chunks_at_once_ = ceil_div(chunks, ceil_div(chunks, std::clamp(kMostSquares / panels, 1, kMostChunks)));
    if (!setup.trains) return;
    for (Worker<S>& worker : setup.workers) {
      worker.gemm.reserve(setup.rows, chunks_at_once_, panels);
      worker.reserve_gradient(static_cast<std::size_t>(chunks_at_once_) * panels * kSquare);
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
    const Range panels = share_of(this->panels(), worker % across_, across_);
    const Matrix<S> dy = outputs(y.gradients.at(0), step.batch.rows).with_chunks(panels.first, panels.size());
    for (int first = own.first; first < own.end; first += chunks_at_once_) {
      const Range chunks{first, std::min(own.end, first + chunks_at_once_)};
      const Panels<T> gradient{this->workers[worker].gradient.data(), chunks.size() * kSquare};
      weight_gradient(worker, chunks, dy, gradient);
      for (int i = 0; i < panels.size(); ++i) {
        this->weights.update_panel(rates, gradient.at(0, i), this->index, panels.first + i, first * kLanes,
                                   chunks.size() * kLanes);
      }
    }
    this->update_biases(worker, step, rates);
  }

 protected:
  using Op<S>::layer_;
  using Op<S>::x;
  using Op<S>::y;

  virtual void weight_gradient(int worker, Range chunks, const Matrix<S>& dy, const Panels<T>& gradient) {
    gemm(worker).multiply_transposed(
        inputs(x.values.at(0), dy.row_count()).with_chunks(chunks.first, chunks.size()), dy, gradient, false);
  }

  Gemm<S>& gemm(int worker) { return this->workers[worker].gemm; }
  Range chunks_of(int worker) const {
    return share_of(layer_.depth / kLanes, worker / across_, this->worker_count() / across_);
  }

  Epilogue<S> epilogue(const Part& part) const {
    Epilogue<S> all = this->epilogue_into(outputs(y.values.of(part), part.rows));
    all.unrounded = logits_ != nullptr ? logits_->of(part) : nullptr;
    return all;
  }

 private:
  // Of the weight gradient at once.
  static constexpr int kMostSquares = 3072;
  static constexpr int kMostChunks = 32;

  Matrix<S> inputs(S* first, int rows) const { return {first, std::span(x_rows_).first(rows), x_chunks_}; }
  Matrix<S> outputs(S* first, int rows) const { return {first, std::span(y_rows_).first(rows), y.channels}; }

  // A rectangle's arithmetic grows with its area, and what it reads from the other cores with its sides. Of
  // those, x costs more, since it is also transposed.
  int best_across() const {
    const int workers = this->worker_count();
    const auto cost = [&](int across) {
      const std::int64_t chunks = ceil_div(layer_.depth / kLanes, workers / across);
      const std::int64_t panels = ceil_div(this->panels(), across);
      return chunks * panels + 3 * chunks + 2 * panels;
    };
    int best = 1;
    for (int across = 2; across <= std::min(workers, this->panels()); ++across) {
      if (workers % across == 0 && cost(across) < cost(best)) best = across;
    }
    return best;
  }

  Buffer<T>* logits_;
  Offsets x_rows_;
  Offsets x_chunks_;
  Offsets y_rows_;
  int across_;  // workers that share out the outputs for the same inputs
  int chunks_at_once_;
};

}  // namespace nnladder::v1
