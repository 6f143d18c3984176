// The forward pass of all v3 stages, which is also their predictor. `Kernels` is the stage, such as Batched.
#pragma once

#include "common/cuda/batch_buffer.hpp"
#include "common/cuda/gather.cuh"
#include "common/cuda/on_gpu.cuh"
#include "v3_tiled_batched/layer_kernels.cuh"
#include "v3_tiled_batched/operands.cuh"

namespace nnladder::v3 {

// For the profiler: a kernel that moves this many values, and one of a layer's GEMMs.
template <class T>
Work moving(const char* name, double values) {
  return {name, values * sizeof(T)};
}

template <class T>
Work work_of(const char* name, const PackedLayer& layer, int rows) {
  return gemm_work(name, layer, rows, sizeof(T));
}

template <class T, class Kernels>
class BatchedForward final : public cuda::GpuPredictor {
  static constexpr int kWidth = Kernels::kWidth;

 public:
  static constexpr LayoutOptions kLayout{.alignment = kWidth, .im2col = InputIm2col::kWhole};

  BatchedForward(const PredictorSpec& spec, std::shared_ptr<cuda::Gpu> gpu, int rows,
                 const cuda::SampleSize& size, int moments)
      : GpuPredictor(spec, std::move(gpu)),
        layout(spec.model, rows, kLayout),
        state(layout.parameter_count(), moments, memory_),
        gathered(layout, rows, memory_),
        rows_(rows),
        buffer_(size, rows, cuda::HostMemory::kPageable, memory_),
        host_logits_(static_cast<std::size_t>(rows) * layout.output().pitch) {
    for (const PackedLayer& layer : layout.layers())
      outputs.push_back(memory_.zeros<T>(static_cast<std::size_t>(rows) * layer.out.size()));
  }

  void load(const State& start) {
    select_device();
    memory_.confirm();
    state.load(start, layout, stream_);
    stream_.synchronize();
  }

  const T* input_of(std::size_t l) const { return l == 0 ? gathered.inputs() : outputs[l - 1]; }
  Matrix<T> weights_of(const PackedLayer& layer) const {
    return {state.parameters + layer.weights, layer.out.pitch, layer.depth};
  }

  // A grid's y is short, so a result of millions of columns takes several launches.
  template <class A, class B>
  void multiply(const Work& work, const A& a, const B& b, Result<T> result) const {
    const int most_columns = device_.most_grid_y * kNarrowestTile;
    for (; result.first_column < result.n; result.first_column = result.end_column) {
      result.end_column = result.first_column + std::min(most_columns, result.n - result.first_column);
      Kernels::multiply(work.times(1.0 * result.columns() / result.n), a, b, result, device_.sm_count,
                        stream_);
    }
  }

  void forward_pass(const Samples& samples, const Batch& batch) {
    const int rows = batch.rows;
    gathered.gather(buffer_.send(samples, batch, stream_), {Shuffle(), 0, rows}, stream_);
    for (std::size_t l = 0; l < layout.layers().size(); ++l) {
      const PackedLayer& layer = layout.layers()[l];
      const T* x = input_of(l);
      T* y = outputs[l];
      const int count = rows * layer.out.size();
      const Result<T> result{y, rows * layer.out.pixels(), layer.out.pitch, layer.depth};
      switch (layer.kind) {
        case LayerKind::kDense:
          multiply(work_of<T>("dense_forward", layer, rows), Matrix<T>{x, rows, layer.depth},
                   weights_of(layer), result);
          break;
        case LayerKind::kConv:
          multiply(work_of<T>("conv_forward", layer, rows), Im2col<T>{x, layer, rows}, weights_of(layer),
                   result);
          break;
        case LayerKind::kPool:
          launch_threads(moving<T>("pool_forward", 1.0 * rows * layer.in.size() + count),
                         pool_forward<kWidth, T>, count / kWidth, layer, count, x, y);
          break;
        case LayerKind::kActivation:
          launch_threads(moving<T>("activation_forward", 2.0 * count), activation_forward<kWidth, T>,
                         count / kWidth, layer, count, x, y);
          break;
        case LayerKind::kSoftmax:
          launch_threads(moving<T>("softmax_forward", 2.0 * count), softmax_forward_rows<T>, rows, layer.out,
                         rows, x, y);
          break;
        default:  // the stage's limit refuses the others
          break;
      }
      if (layer.depth > 0) {
        launch_threads(moving<T>("add_bias", 2.0 * count), add_bias<kWidth, T>, count / kWidth,
                       state.parameters + layer.biases(), layer.out.pitch, count, y);
      }
    }
  }

  const Layout layout;
  const cuda::DeviceState<T> state;
  const cuda::Gathered<T, kWidth> gathered;
  std::vector<T*> outputs;  // of each layer

 private:
  void run(const Samples& samples, int count, const LogitSink& sink) override {
    select_device();
    const Extent& out = layout.output();
    std::vector<double> logits;
    for (int first = 0; first < count; first += rows_) {
      const int rows = std::min(rows_, count - first);
      forward_pass(samples, {Shuffle(), first, rows});
      cuda::fetch(host_logits_.data(), outputs.back(), sizeof(T) * rows * out.pitch, stream_);
      logits.clear();
      for (int row = 0; row < rows; ++row)
        std::copy_n(&host_logits_[row * out.pitch], out.channels, std::back_inserter(logits));
      sink(first, logits);
    }
  }

  int rows_;
  cuda::BatchBuffer buffer_;
  std::vector<T> host_logits_;
};

template <class T, class Kernels>
std::unique_ptr<Predictor> make_predictor(const PredictorSpec& spec, const std::vector<double>& parameters) {
  using Forward = BatchedForward<T, Kernels>;
  constexpr std::size_t kMostValues = std::size_t{1} << 25U;
  const int rows = Layout(spec.model, 1, Forward::kLayout).rows_within(kMostValues, 1024);
  auto predictor = std::make_unique<Forward>(spec, std::make_shared<cuda::Gpu>(spec.device), rows,
                                             cuda::SampleSize::of(spec), 0);
  predictor->load({parameters, {}, {}});
  return predictor;
}

}  // namespace nnladder::v3
