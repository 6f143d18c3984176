// v4.fused's engine, which the later stages extend: one stream, and a batch copied from pageable memory
// before each step, as in v3. The idea of the stage is in gemm/epilogues.cuh.
#pragma once

#include "common/cuda/score_board.hpp"
#include "v4_fused_streams/engines/predictor.cuh"

namespace nnladder::v4 {

template <class T>
class FusedEngine : public cuda::GpuEngine {
 public:
  FusedEngine(const Job& job, const Kernels<T>& kernels, const Overlap& overlap = {})
      : GpuEngine(job),
        kernels_(kernels),
        weights_(std::make_shared<Weights<T>>(job.model, job.batch_rows(), kernels.input,
                                              UpdateRule<float>(job.recipe), *gpu_)),
        network_(setup(), lower(setup(), kernels, job.recipe.loss), overlap),
        batch_(weights_->layout(), job.batch_rows(), memory_),
        scores_(job, job.steps_per_epoch(), memory_),
        pageable_(cuda::SampleSize::of(job), job.batch_rows(), cuda::HostMemory::kPageable, memory_),
        host_rates_(job.steps_per_epoch()),
        rates_(memory_.zeros<StepRates<float>>(host_rates_.size())) {}

  void load(const State& state) override {
    select_device();
    weights_->load(state);
  }
  State state() const override {
    select_device();
    return weights_->state();
  }

  void train(const Span& span, std::span<Score> scores) override {
    select_device();
    const StepRates<float>* rates = send_rates(span);
    for (int step = 0; step < span.steps; ++step) {
      const Batch batch = job().batch(span, step);
      bring(batch);
      network_.step({batch_.inputs(), batch.rows, batch_.targets(), rates + step, scores_.samples_of(step)});
    }
    scores_.add_up(job().samples_of(span).rows, 0, stream_);
    scores_.read(scores, stream_);
  }

  Predictor& predictor() override {
    select_device();
    if (!predictor_) predictor_.emplace(job().predictor_spec(), gpu_, weights_, kernels_);
    return *predictor_;
  }

 protected:
  // The span's rates, in device memory.
  const StepRates<float>* send_rates(const Span& span) {
    for (int step = 0; step < span.steps; ++step) host_rates_[step] = job().template rates<float>(span, step);
    cuda::copy_async(rates_, host_rates_.data(), span.steps * sizeof(StepRates<float>), stream_);
    return rates_;
  }

  // Enqueues whatever fills batch_.
  virtual void bring(const Batch& batch) {
    batch_.gather(pageable_.send(job().data->samples(), batch, stream_), {Shuffle(), 0, batch.rows}, stream_);
  }

  Kernels<T> kernels_;
  std::shared_ptr<const Weights<T>> weights_;
  Network<T> network_;
  cuda::Gathered<T, kAlignment> batch_;
  cuda::ScoreBoard scores_;

 private:
  Setup<T> setup() const { return weights_->setup(job().batch_rows(), job().precision, true); }

  cuda::BatchBuffer pageable_;
  std::vector<StepRates<float>> host_rates_;
  StepRates<float>* rates_;
  std::optional<PipelinedPredictor<T>> predictor_;
};

}  // namespace nnladder::v4
