// The engine of all five v3 stages. `Kernels` is the stage: Batched, Tiled, Padded, PreTransposed or
// Vectorized.
#pragma once

#include "common/cuda/batch_buffer.hpp"
#include "common/cuda/device.hpp"
#include "common/cuda/gather.cuh"
#include "common/cuda/score_board.hpp"
#include "v3_tiled_batched/layer_kernels.cuh"
#include "v3_tiled_batched/transposed.cuh"

namespace nnladder::v3 {

template <class T, class Kernels>
class BatchedEngine final : public cuda::GpuEngine {
  static constexpr int kWidth = Kernels::kWidth;

 public:
  explicit BatchedEngine(const Job& job)
      : GpuEngine(job),
        layout_(job.model, job.batch_rows(), {.alignment = kWidth, .im2col = InputIm2col::kWhole}),
        first_trained_(job.model.first_trained_layer()),
        rule_(job.recipe),
        state_(layout_.parameter_count(), rule_.moments, memory_),
        transposed_(memory_.zeros<T>(Kernels::kKeepsTransposed ? state_.count : 0)),
        buffer_(*job.data, job.batch_rows(), cuda::HostMemory::kPageable, memory_),
        batch_(layout_, job.batch_rows(), memory_),
        scores_(job, job.steps_per_epoch(), memory_),
        normalizers_(memory_.zeros<T>(job.batch_rows())),
        host_logits_(static_cast<std::size_t>(job.batch_rows()) * layout_.output().pitch) {
    const std::size_t rows = job.batch_rows();
    std::size_t most_gradients = 0;
    for (const PackedLayer& layer : layout_.layers()) {
      outputs_.push_back(memory_.zeros<T>(rows * layer.out.size()));
      output_gradients_.push_back(memory_.zeros<T>(rows * layer.out.size()));
      most_gradients =
          std::max(most_gradients, splits_for(layer, job.batch_rows()) * layer.parameter_count());
    }
    gradients_ = memory_.zeros<T>(most_gradients);
    memory_.confirm();
  }

  void load(const State& state) override {
    state_.load(state, layout_);
    for (std::size_t l = 0; l < layout_.layers().size(); ++l) refresh_transposed(l);
    stream_.synchronize();
  }
  State state() const override { return state_.state(layout_); }

  void train(const Span& span, std::span<Score> scores) override {
    for (int step = 0; step < span.steps; ++step) {
      const cuda::Range range("step");
      const Batch batch = job().batch(span, step);
      forward(*job().data, batch);
      loss(batch.rows, scores_.samples_of(step));
      for (std::size_t l = layout_.layers().size(); l-- > first_trained_;) {
        if (l > first_trained_) backward(l, batch.rows);
        if (layout_.layers()[l].depth > 0) learn(l, batch.rows, job().template rates<T>(span, step));
      }
    }
    scores_.add_up(job().samples_of(span).rows, 0, stream_);
    scores_.read(scores, stream_);
  }

  void infer(const Dataset& data, const Batch& batch, std::span<double> logits) override {
    const Extent& out = layout_.output();
    forward(data, batch);
    cuda::fetch(host_logits_.data(), outputs_.back(), sizeof(T) * batch.rows * out.pitch, stream_);
    for (int row = 0; row < batch.rows; ++row) {
      std::copy_n(&host_logits_[row * out.pitch], out.channels, &logits[row * out.channels]);
    }
  }

 private:
  // For the profiler.
  static Work moving(const char* name, double values) { return {name, values * sizeof(T)}; }
  static Work gemm(const char* name, const PackedLayer& layer, int rows) {
    return gemm_work(name, layer, rows, sizeof(T));
  }

  template <class Kernel, class... Arguments>
  void run(const Work& work, Kernel kernel, std::size_t threads, const Arguments&... arguments) const {
    cuda::launch(work, kernel, cuda::one_thread_each(threads, stream_), arguments...);
  }
  template <class A, class B>
  void multiply(const Work& work, const A& a, const B& b, const Result<T>& result) const {
    Kernels::multiply(work, a, b, result, device_.sm_count, stream_);
  }

  const T* input_of(std::size_t l) const { return l == 0 ? batch_.inputs() : outputs_[l - 1]; }
  Matrix<T> weights_of(const PackedLayer& layer) const {
    return {state_.parameters + layer.weights, layer.out.pitch, layer.depth};
  }

  // As many as give the card about a million sums to work on, but none shorter than 256 terms.
  static int splits_for(const PackedLayer& layer, int rows) {
    if (layer.depth == 0) return 1;
    const auto wanted = static_cast<int>(ceil_div<std::size_t>(1U << 20U, layer.weight_count()));
    return std::max(1, std::min({wanted, rows * layer.out.pixels() / 256, 256}));
  }

  void forward(const Dataset& data, const Batch& batch) {
    const int rows = batch.rows;
    batch_.gather(buffer_.send(data, batch, stream_), {Shuffle(), 0, rows}, stream_);
    for (std::size_t l = 0; l < layout_.layers().size(); ++l) {
      const PackedLayer& layer = layout_.layers()[l];
      const T* x = input_of(l);
      T* y = outputs_[l];
      const int count = rows * layer.out.size();
      const Result<T> result{y, rows * layer.out.pixels(), layer.out.pitch, layer.depth};
      switch (layer.kind) {
        case LayerKind::kDense:
          multiply(gemm("dense_forward", layer, rows), Matrix<T>{x, rows, layer.depth}, weights_of(layer),
                   result);
          break;
        case LayerKind::kConv:
          multiply(gemm("conv_forward", layer, rows), Im2col<T>{x, layer, rows}, weights_of(layer), result);
          break;
        case LayerKind::kPool:
          run(moving("pool_forward", 1.0 * rows * layer.in.size() + count), pool_forward<kWidth, T>,
              count / kWidth, layer, count, x, y);
          break;
        case LayerKind::kActivation:
          run(moving("activation_forward", 2.0 * count), activation_forward<kWidth, T>, count / kWidth, layer,
              count, x, y);
          break;
        case LayerKind::kSoftmax:
          run(moving("softmax_forward", 2.0 * count), softmax_forward_rows<T>, rows, layer.out, rows, x, y);
          break;
      }
      if (layer.depth > 0) {
        run(moving("add_bias", 2.0 * count), add_bias<kWidth, T>, count / kWidth,
            state_.parameters + layer.biases(), layer.out.pitch, count, y);
      }
    }
  }

  void loss(int rows, Score* scores) const {
    constexpr bool kByWarp = kWidth > 1;
    const Extent& out = layout_.output();
    run(moving("loss_forward", 2.0 * rows * out.channels), loss_forward<kByWarp, T>,
        rows * (kByWarp ? cuda::kWarp : 1), job().recipe.loss, out, rows, outputs_.back(), batch_.targets(),
        normalizers_, scores);
    run(moving("loss_backward", 3.0 * rows * out.channels), loss_backward<T>, rows * out.channels,
        job().recipe.loss, out, rows, outputs_.back(), batch_.targets(), normalizers_,
        output_gradients_.back());
  }

  // output_gradients_[l - 1] from output_gradients_[l].
  void backward(std::size_t l, int rows) const {
    const PackedLayer& layer = layout_.layers()[l];
    const T* dy = output_gradients_[l];
    T* dx = output_gradients_[l - 1];
    const int count = rows * layer.out.size();
    switch (layer.kind) {
      case LayerKind::kDense:
        return input_gradient(gemm("dense_backward", layer, rows), layer,
                              Matrix<T>{dy, rows, layer.out.pitch}, Transposed<Matrix<T>>{weights_of(layer)},
                              {dx, rows, layer.depth, layer.out.pitch});
      case LayerKind::kConv:
        return input_gradient(
            gemm("conv_backward", layer, rows), layer, ReverseIm2col<T>{dy, layer, rows},
            FilterByInput<T>{weights_of(layer).data, layer},
            {dx, rows * layer.in.pixels(), layer.in.pitch, layer.kernel * layer.kernel * layer.out.pitch});
      case LayerKind::kPool:
        return run(moving("pool_backward", 2.0 * rows * layer.in.size() + 2.0 * count),
                   pool_backward<kWidth, T>, count / kWidth, layer, count, input_of(l), outputs_[l], dy, dx);
      case LayerKind::kActivation:
        return run(moving("activation_backward", 3.0 * count), activation_backward<kWidth, T>, count / kWidth,
                   layer.activation, count, outputs_[l], dy, dx);
      case LayerKind::kSoftmax:
        return run(moving("softmax_backward", 3.0 * count), softmax_backward_rows<T>, rows, layer.out, rows,
                   outputs_[l], dy, dx);
    }
  }

  template <class A, class B>
  void input_gradient(const Work& work, const PackedLayer& layer, const A& dy, const B& weights_by_column,
                      const Result<T>& result) const {
    if constexpr (Kernels::kKeepsTransposed) {
      multiply(work, dy, Matrix<T>{transposed_ + layer.weights, result.n, result.k}, result);
    } else {
      multiply(work, dy, weights_by_column, result);
    }
  }

  // The layer's gradient, then its update.
  void learn(std::size_t l, int rows, const StepRates<T>& rates) const {
    const PackedLayer& layer = layout_.layers()[l];
    const int pixels = rows * layer.out.pixels();
    const int splits = splits_for(layer, rows);
    const std::size_t count = layer.parameter_count();
    const Transposed<Matrix<T>> dy{{output_gradients_[l], pixels, layer.out.pitch}};
    const Result<T> result{gradients_, layer.out.pitch, layer.depth, pixels, splits, count};
    if (layer.kind == LayerKind::kDense) {
      multiply(gemm("dense_gradient", layer, rows), dy,
               Transposed<Matrix<T>>{{input_of(l), rows, layer.depth}}, result);
    } else {
      multiply(gemm("conv_gradient", layer, rows), dy, Transposed<Im2col<T>>{{input_of(l), layer, rows}},
               result);
    }
    cuda::launch(moving("bias_gradient", 1.0 * pixels * layer.out.pitch), bias_gradient<T>,
                 {dim3(ceil_div(layer.out.pitch, cuda::kWarp), splits),
                  dim3(cuda::kWarp, cuda::kBlock / cuda::kWarp), stream_},
                 output_gradients_[l], pixels, layer.out.pitch, gradients_ + layer.weight_count(), count);
    run(moving("update", count * (splits + 2 + 2 * rule_.moments)), update<kWidth, T>, count / kWidth, rule_,
        rates, gradients_, splits, static_cast<int>(count), layer.weights, state_);
    refresh_transposed(l);
  }

  void refresh_transposed(std::size_t l) const {
    const PackedLayer& layer = layout_.layers()[l];
    if (Kernels::kKeepsTransposed && layer.depth > 0 && l > first_trained_) {
      transpose(layer, state_.parameters + layer.weights, transposed_ + layer.weights, stream_);
    }
  }

  Layout layout_;
  std::size_t first_trained_;
  UpdateRule<T> rule_;
  cuda::DeviceState<T> state_;
  T* transposed_;
  cuda::BatchBuffer buffer_;
  cuda::Gathered<T, kWidth> batch_;
  cuda::ScoreBoard scores_;
  T* normalizers_;
  std::vector<T> host_logits_;
  std::vector<T*> outputs_;           // of each layer
  std::vector<T*> output_gradients_;  // the loss's derivative by outputs_[l]
  T* gradients_ = nullptr;            // of one layer at a time
};

}  // namespace nnladder::v3
