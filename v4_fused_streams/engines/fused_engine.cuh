// v4.fused's engine, which the later stages extend: one stream, and a batch copied from pageable memory
// before each step, as in v3. The idea of the stage is in epilogues.cuh.
#pragma once

#include "common/cuda/batch_buffer.hpp"
#include "common/cuda/gather.cuh"
#include "common/cuda/score_board.hpp"
#include "v4_fused_streams/network/network.cuh"

namespace nnladder::v4 {

template <class T>
class FusedEngine : public cuda::GpuEngine {
 public:
  FusedEngine(const Job& job, MakeGemms<T> gemms, NetworkOptions options = {})
      : GpuEngine(job),
        network_(job, gemms, options, device_, memory_, stream_),
        pageable_(*job.data, network_.rows(), cuda::HostMemory::kPageable, memory_),
        batch_(network_.layout(), network_.rows(), memory_),
        scores_(job, job.steps_per_epoch(), memory_),
        host_rates_(job.steps_per_epoch()),
        rates_(memory_.zeros<StepRates<float>>(host_rates_.size())),
        host_logits_(static_cast<std::size_t>(network_.rows()) * job.model.outputs()) {}

  void load(const State& state) override {
    memory_.confirm();
    network_.load(state);
  }
  State state() const override { return network_.state(); }

  void train(const Span& span, std::span<Score> scores) override {
    const StepRates<float>* rates = send_rates(span);
    for (int step = 0; step < span.steps; ++step) {
      const Batch batch = job().batch(span, step);
      bring(batch);
      network_.step({batch_.inputs(), batch_.targets(), rates + step, scores_.samples_of(step), batch.rows});
    }
    scores_.add_up(job().samples_of(span).rows, 0, stream_);
    scores_.read(scores, stream_);
  }

  int inference_rows() const override { return network_.rows(); }

  void infer(const Dataset& data, const Batch& batch, std::span<double> logits) override {
    batch_.gather(pageable_.send(data, batch, stream_), {Shuffle(), 0, batch.rows}, stream_);
    cuda::fetch(host_logits_.data(), network_.infer(batch_.inputs(), batch.rows),
                logits.size() * sizeof(float), stream_);

    std::copy_n(host_logits_.begin(), logits.size(), logits.begin());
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
    batch_.gather(pageable_.send(*job().data, batch, stream_), {Shuffle(), 0, batch.rows}, stream_);
  }

  Network<T> network_;
  cuda::BatchBuffer pageable_;
  cuda::Gathered<T, kAlignment> batch_;
  cuda::ScoreBoard scores_;

 private:
  std::vector<StepRates<float>> host_rates_;
  StepRates<float>* rates_;
  std::vector<float> host_logits_;
};

}  // namespace nnladder::v4
