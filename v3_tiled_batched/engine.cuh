// The engine of all v3 stages: forward.cuh's pass, then the loss, the backward pass and the update.
#pragma once

#include "common/cuda/score_board.hpp"
#include "v3_tiled_batched/forward.cuh"
#include "v3_tiled_batched/transposed.cuh"

namespace nnladder::v3 {

template <class T, class Kernels>
class BatchedEngine final : public cuda::GpuEngine {
  static constexpr int kWidth = Kernels::kWidth;

 public:
  explicit BatchedEngine(const Job& job)
      : GpuEngine(job),
        rule_(job.recipe),
        forward_(job.predictor_spec(), gpu_, job.batch_rows(), cuda::SampleSize::of(job), rule_.moments),
        first_trained_(job.model.first_trained_layer()),
        transposed_(memory_.zeros<T>(Kernels::kKeepsTransposed ? state_.count : 0)),
        scores_(job, job.steps_per_epoch(), memory_),
        normalizers_(memory_.zeros<T>(job.batch_rows())) {
    const std::size_t rows = job.batch_rows();
    std::size_t most_gradients = 0;
    for (const PackedLayer& layer : layout_.layers()) {
      output_gradients_.push_back(memory_.zeros<T>(rows * layer.out.size()));
      most_gradients =
          std::max(most_gradients, splits_for(layer, job.batch_rows()) * layer.parameter_count());
    }
    gradients_ = memory_.zeros<T>(most_gradients);
  }

  Predictor& predictor() override { return forward_; }

  void load(const State& state) override {
    forward_.load(state);
    for (std::size_t l = 0; l < layout_.layers().size(); ++l) refresh_transposed(l);
    stream_.synchronize();
  }
  State state() const override {
    select_device();
    return state_.state(layout_);
  }

  void train(const Span& span, std::span<Score> scores) override {
    select_device();
    for (int step = 0; step < span.steps; ++step) {
      const cuda::Range range("step");
      const Batch batch = job().batch(span, step);
      forward_.forward_pass(job().samples(), batch);
      loss(batch.rows, scores_.samples_of(step));
      for (std::size_t l = layout_.layers().size(); l-- > first_trained_;) {
        if (l > first_trained_) backward(l, batch.rows);
        if (layout_.layers()[l].depth > 0) learn(l, batch.rows, job().template rates<T>(span, step));
      }
    }
    scores_.add_up(job().samples_of(span).rows, 0, stream_);
    scores_.read(scores, stream_);
  }

 private:
  // As many as give the card about a million sums to work on, but none shorter than 256 terms.
  static int splits_for(const PackedLayer& layer, int rows) {
    if (layer.depth == 0) return 1;
    const auto wanted = static_cast<int>(ceil_div<std::size_t>(1U << 20U, layer.weight_count()));
    return std::max(1, std::min({wanted, rows * layer.out.pixels() / 256, 256}));
  }

  void loss(int rows, Score* scores) const {
    constexpr bool kByWarp = kWidth > 1;
    const Extent& out = layout_.output();
    launch_threads(moving<T>("loss_forward", 2.0 * rows * out.channels), loss_forward<kByWarp, T>,
                   rows * std::size_t{kByWarp ? cuda::kWarp : 1}, job().recipe.loss, out, rows,
                   outputs_.back(), forward_.gathered.targets(), normalizers_, scores);
    launch_threads(moving<T>("loss_backward", 3.0 * rows * out.channels), loss_backward<T>,
                   rows * out.channels, job().recipe.loss, out, rows, outputs_.back(),
                   forward_.gathered.targets(), normalizers_, output_gradients_.back());
  }

  // output_gradients_[l - 1] from output_gradients_[l].
  void backward(std::size_t l, int rows) const {
    const PackedLayer& layer = layout_.layers()[l];
    const T* dy = output_gradients_[l];
    T* dx = output_gradients_[l - 1];
    const int count = rows * layer.out.size();
    switch (layer.kind) {
      case LayerKind::kDense:
        return input_gradient(
            work_of<T>("dense_backward", layer, rows), layer, Matrix<T>{dy, rows, layer.out.pitch},
            Transposed<Matrix<T>>{forward_.weights_of(layer)}, {dx, rows, layer.depth, layer.out.pitch});
      case LayerKind::kConv:
        return input_gradient(
            work_of<T>("conv_backward", layer, rows), layer, ReverseIm2col<T>{dy, layer, rows},
            FilterByInput<T>{forward_.weights_of(layer).data, layer},
            {dx, rows * layer.in.pixels(), layer.in.pitch, layer.kernel * layer.kernel * layer.out.pitch});
      case LayerKind::kPool:
        return launch_threads(moving<T>("pool_backward", 2.0 * rows * layer.in.size() + 2.0 * count),
                              pool_backward<kWidth, T>, count / kWidth, layer, count, forward_.input_of(l),
                              outputs_[l], dy, dx);
      case LayerKind::kActivation:
        return launch_threads(moving<T>("activation_backward", 3.0 * count), activation_backward<kWidth, T>,
                              count / kWidth, layer.activation, count, outputs_[l], dy, dx);
      case LayerKind::kSoftmax:
        return launch_threads(moving<T>("softmax_backward", 3.0 * count), softmax_backward_rows<T>, rows,
                              layer.out, rows, outputs_[l], dy, dx);
      default:  // the stage's limit refuses the others
        return;
    }
  }

  template <class A, class B>
  void input_gradient(const Work& work, const PackedLayer& layer, const A& dy, const B& weights_by_column,
                      const Result<T>& result) const {
    if constexpr (Kernels::kKeepsTransposed) {
      forward_.multiply(work, dy, Matrix<T>{transposed_ + layer.weights, result.n, result.k}, result);
    } else {
      forward_.multiply(work, dy, weights_by_column, result);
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
      forward_.multiply(work_of<T>("dense_gradient", layer, rows), dy,
                        Transposed<Matrix<T>>{{forward_.input_of(l), rows, layer.depth}}, result);
    } else {
      forward_.multiply(work_of<T>("conv_gradient", layer, rows), dy,
                        Transposed<Im2col<T>>{{forward_.input_of(l), layer, rows}}, result);
    }
    cuda::launch(moving<T>("bias_gradient", 1.0 * pixels * layer.out.pitch), bias_gradient<T>,
                 {dim3(ceil_div(layer.out.pitch, cuda::kWarp), splits),
                  dim3(cuda::kWarp, cuda::kBlock / cuda::kWarp), stream_},
                 output_gradients_[l], pixels, layer.out.pitch, gradients_ + layer.weight_count(), count);
    launch_threads(moving<T>("update", count * (splits + 2 + 2 * rule_.moments)), update<kWidth, T>,
                   count / kWidth, rule_, rates, gradients_, splits, static_cast<int>(count), layer.weights,
                   state_);
    refresh_transposed(l);
  }

  void refresh_transposed(std::size_t l) const {
    const PackedLayer& layer = layout_.layers()[l];
    if (Kernels::kKeepsTransposed && layer.depth > 0 && l > first_trained_) {
      transpose(layer, state_.parameters + layer.weights, transposed_ + layer.weights, stream_);
    }
  }

  UpdateRule<T> rule_;
  BatchedForward<T, Kernels> forward_;
  const Layout& layout_ = forward_.layout;
  const cuda::DeviceState<T>& state_ = forward_.state;
  const std::vector<T*>& outputs_ = forward_.outputs;
  std::size_t first_trained_;
  T* transposed_;
  cuda::ScoreBoard scores_;
  T* normalizers_;
  std::vector<T*> output_gradients_;  // the loss's derivative by outputs_[l]
  T* gradients_ = nullptr;            // of one layer at a time
};

}  // namespace nnladder::v3
