// Inference for all of v4. On small models it is bound by getting the samples to the card, so it keeps three
// things going at once: the host fills one pinned buffer while the other is copied and its kernels run.
#pragma once

#include <array>

#include "common/cuda/batch_buffer.hpp"
#include "common/cuda/on_gpu.cuh"
#include "v4_fused_streams/network/inputs.cuh"
#include "v4_fused_streams/network/network.cuh"

namespace nnladder::v4 {

// `means` are of `before` values each, and take in one more.
template <class Real>
__global__ void running_mean_kernel(const Real* values, Real* means, int count, int before) {
  const int i = cuda::thread_index();
  if (i < count) means[i] = (means[i] * before + values[i]) / (before + 1);
}

template <class T>
class PipelinedPredictor final : public cuda::GpuPredictor {
 public:
  PipelinedPredictor(const PredictorSpec& spec, std::shared_ptr<cuda::Gpu> gpu,
                     std::shared_ptr<const Weights<T>> weights, const Kernels<T>& kernels)
      : GpuPredictor(spec, std::move(gpu)),
        weights_(std::move(weights)),
        rows_(rows_for(weights_->layout())),
        network_(setup(), lower(setup(), kernels), Overlap{.pdl = true}),
        batch_(Inputs<T>::make(*weights_, rows_, memory_)),
        device_logits_(memory_.zeros<float>(logits_in(rows_))),
        view_logits_(memory_.zeros<float>(spec.model.input().is_vector() ? 0 : logits_in(rows_))),
        host_logits_(cuda::allocate_pinned(2 * logits_in(rows_) * sizeof(float))),
        slots_{make_slot(0), make_slot(1)} {
    memory_.confirm();
  }

  // Starts the threads that copy, and has CUDA load the kernels.
  void warm_up() override {
    const std::vector<float> zeros(ceil_div(rows_ * cuda::SampleSize::of(spec()).features, sizeof(float)));
    Samples samples = spec().model.reading({.features = spec().model.stored_width()});
    if (spec().bytes) {
      samples.bytes = reinterpret_cast<const std::uint8_t*>(zeros.data());
    } else {
      samples.floats = zeros.data();
    }
    run(samples, rows_, [](int /*first*/, std::span<const double> /*logits*/) {});
  }

 private:
  // A batch on its way.
  struct Slot {
    cuda::BatchBuffer samples;
    float* logits;          // in host_logits_
    cuda::Event arrived{};  // its samples are on the card
    cuda::Event done{};     // its logits are back, so both buffers are free
    int first = 0;
    int rows = 0;
  };

  // Large enough to fill the card and to make light of the launches; small enough that the last batch, which
  // overlaps with nothing, is soon over. One thread cannot keep the card busy anyway, and pinning memory is
  // slow.
  int rows_for(const Layout& layout) const {
    const int most_rows = spec().threads == 1 ? 512 : 2048;
    constexpr std::size_t kMostValues = std::size_t{1} << 28U;
    return layout.rows_within(std::min(kMostValues, cuda::free_memory() / 16), most_rows);
  }

  Setup<T> setup() const { return weights_->setup(rows_, spec().precision, false); }
  std::size_t logits_in(std::size_t rows) const { return rows * spec().model.outputs(); }
  Slot make_slot(int index) {
    return {{cuda::SampleSize::of(spec()), rows_, cuda::HostMemory::kPinned, memory_},
            static_cast<float*>(host_logits_.get()) + index * logits_in(rows_)};
  }

  void run(const Samples& samples, int count, const LogitSink& sink) override {
    average_views(samples, count, {}, sink);
  }

  // The samples travel once, and the gather makes each view.
  bool average_views(const Samples& samples, int count, const TestViews& views,
                     const LogitSink& sink) override {
    select_device();
    stream_.synchronize();  // a sink that threw may have left a batch under way
    network_.refresh();
    const int batches = ceil_div(count, rows_);
    for (int i = 0; i <= batches; ++i) {
      if (i < batches) start(slots_[i % 2], samples, i * rows_, std::min(rows_, count - i * rows_), views);
      if (i > 0) finish(slots_[(i - 1) % 2], sink);
    }
    return true;
  }

  void start(Slot& slot, const Samples& samples, int first, int rows, const TestViews& views) {
    slot.first = first;
    slot.rows = rows;
    const Samples sent = slot.samples.send_features(samples, first, rows, spec().threads, copy_stream_);
    slot.arrived.record(copy_stream_);
    slot.arrived.hold(stream_);
    for (int view = 0; view < views.count(); ++view) {
      batch_->gather(sent, {Shuffle(), 0, rows, Augmenter::for_test(views, view, spec().model.input())},
                     stream_);
      network_.infer(DeviceBatch<T>{
          .inputs = batch_->values(0), .rows = rows, .logits = view == 0 ? device_logits_ : view_logits_});
      if (view == 0) continue;
      cuda::launch({"average_views", 3.0 * logits_in(rows) * sizeof(float)}, running_mean_kernel<float>,
                   cuda::one_thread_each(logits_in(rows), stream_), view_logits_, device_logits_,
                   static_cast<int>(logits_in(rows)), view);
    }
    cuda::copy_async(slot.logits, device_logits_, logits_in(rows) * sizeof(float), stream_);
    slot.done.record(stream_);
  }

  void finish(const Slot& slot, const LogitSink& sink) {
    slot.done.synchronize();
    logits_.assign(slot.logits, slot.logits + logits_in(slot.rows));
    sink(slot.first, logits_);
  }

  std::shared_ptr<const Weights<T>> weights_;
  int rows_;
  Network<T> network_;
  std::unique_ptr<const Inputs<T>> batch_;
  float* device_logits_;
  float* view_logits_;
  cuda::Stream copy_stream_;
  cuda::PinnedMemory host_logits_;
  std::array<Slot, 2> slots_;
  std::vector<double> logits_;
};

// One that stands alone, with weights of its own.
template <class T>
std::unique_ptr<Predictor> make_predictor(const PredictorSpec& spec, const std::vector<double>& parameters,
                                          const Kernels<T>& kernels) {
  const auto gpu = std::make_shared<cuda::Gpu>(spec.device);
  const auto weights = std::make_shared<Weights<T>>(spec.model, 1, kernels.layout_for(spec.model, 1),
                                                    UpdateRule<float>(Recipe()), *gpu);
  weights->load({parameters, {}, {}});
  return std::make_unique<PipelinedPredictor<T>>(spec, gpu, weights, kernels);
}

}  // namespace nnladder::v4
