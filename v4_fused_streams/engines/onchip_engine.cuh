// What v4.onchip's two engines for MLPs have in common: a span of steps is one launch, on data that stays on
// the GPU. State and inference are v4.fused's, on the same parameters.
#pragma once

#include <future>
#include <mutex>

#include "v4_fused_streams/engines/fused_engine.cuh"
#include "v4_fused_streams/engines/resident_data.hpp"
#include "v4_fused_streams/engines/validator.cuh"

namespace nnladder::v4 {

// The engines of a sweep share one copy.
struct OnChipData {
  explicit OnChipData(const Job& job)
      : train(make_resident(*job.data, memory, stream)),
        validation(job.validation != nullptr ? make_resident(*job.validation, memory, stream) : Samples()) {
    memory.confirm();
  }

  cuda::DeviceMemory memory;
  cuda::Stream stream;
  Samples train;
  Samples validation;
  mutable std::once_flag kernels_loaded;
};

// Data on its way to the GPU, while the engines are being made.
template <class Data>
using Arriving = std::shared_future<std::shared_ptr<const Data>>;

template <class Data, class... Arguments>
Arriving<Data> send(const Job& job, const Arguments&... arguments) {
  return std::async(std::launch::async, [=] {
    cuda::open_device(job.device);
    return std::make_shared<const Data>(job, arguments...);
  });
}

template <class T>
class OnChipEngine : public FusedEngine<T> {
 public:
  OnChipEngine(const Job& job, const Kernels<T>& kernels, bool is_in_team)
      : FusedEngine<T>(job, kernels, {}, is_in_team ? cuda::Pooling::kPooled : cuda::Pooling::kNone),
        is_in_team_(is_in_team),
        most_scored_(std::max(kFewSamples, job.validation != nullptr ? job.validation->count : 0)),
        validator_(job, most_scored_, *this->weights_, kernels, *this->gpu_) {}

  Metrics metrics_on(const Dataset& data, int count) final {
    this->select_device();
    if (&data == this->job().validation) return validator_.metrics_on(data_->validation, count);
    if (&data == this->job().data && count <= most_scored_) return validator_.metrics_on(data_->train, count);
    return Engine::metrics_on(data, count);
  }

  bool retune(const Recipe& recipe) final {
    if (UpdateRule<float>(recipe).moments != moments_per_weight()) return false;
    this->set_recipe(recipe);
    return true;
  }

 protected:
  // Changes the master weights and their moments, and leaves a score for each sample.
  virtual void launch(const Batch& samples, const StepSettings* settings) = 0;

  // The last thing that a constructor does. CUDA loads a kernel at its first launch, and for that it waits
  // for all that are running, so the ones for scoring are launched now.
  void take(std::shared_ptr<const OnChipData> data) {
    this->memory_.confirm();
    data_ = std::move(data);
    std::call_once(data_->kernels_loaded, [&] {
      const Job& job = this->job();
      metrics_on(*job.data, 1);
      if (job.validation != nullptr) metrics_on(*job.validation, job.validation->count);
    });
  }

  int moments_per_weight() const { return this->weights_->parameters().rule.moments; }

  std::shared_ptr<const OnChipData> data_;

 private:
  void enqueue(const Span& span) final {
    const Batch samples = this->job().samples_of(span);
    launch(samples, this->send_settings(span));
    // Streams share the card's eight queues, and a launch that waits for its stream holds up a whole queue.
    if (is_in_team_) this->stream_.synchronize();
    this->weights_->narrow();
    this->scores_.add_up(samples.rows, 0, this->stream_);
  }

  bool is_in_team_;
  int most_scored_;
  Validator<T> validator_;
};

}  // namespace nnladder::v4
