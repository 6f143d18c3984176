// What v4.onchip's engines have in common: a span of steps is one launch, on data that stays on
// the GPU. State and inference are v4.fused's, on the same parameters.
#pragma once

#include "v4_fused_streams/engines/fused_engine.cuh"
#include "v4_fused_streams/engines/run_group.hpp"
#include "v4_fused_streams/engines/validator.cuh"
#include "v4_fused_streams/persistent/steps.cuh"

namespace nnladder::v4 {

template <class T>
class OnChipEngine : public FusedEngine<T> {
 public:
  OnChipEngine(const Job& job, const Kernels<T>& kernels, std::shared_ptr<RunGroup> group)
      : FusedEngine<T>(job, kernels, {}, group->pool()),
        group_(std::move(group)),
        most_scored_(std::max(kFewSamples, job.validation != nullptr ? job.validation->count : 0)),
        validator_(job, most_scored_, *this->weights_, kernels, *this->gpu_) {}

  Metrics metrics_on(const Dataset& data, int count) final {
    this->select_device();
    if (!data.weights.empty()) return Engine::metrics_on(data, count);
    if (&data == this->job().validation) return validator_.metrics_on(group_->data().validation, count);
    if (&data == this->job().data && count <= most_scored_)
      return validator_.metrics_on(group_->data().train, count);
    return Engine::metrics_on(data, count);
  }

  bool retune(const Recipe& recipe) final {
    if (UpdateRule<float>(recipe).moments != moments_per_weight()) return false;
    this->set_recipe(recipe);
    return true;
  }

 protected:
  // Changes at least the master weights and their moments, and leaves a score for each sample.
  virtual void launch(const Steps& steps, const ResidentSamples& data) = 0;
  virtual bool launch_rounds_weights() const { return false; }

  // The last thing that a constructor does. CUDA loads a kernel at its first launch, and for that it waits
  // for all that are running, so each is launched now, on nothing.
  void warm_up() {
    this->memory_.confirm();
    group_->once([&] {
      if (group_->shares_card()) {
        launch(steps_of({}, {}, nullptr), {});
        this->stream_.synchronize();
        this->weights_->narrow();
      }
      validator_.warm_up(1);
      if (this->job().validation != nullptr) validator_.warm_up(this->job().validation->count);
    });
    if (!group_->shares_card()) group_->data();  // so that the first epoch's time is training alone
  }

  int moments_per_weight() const { return this->weights_->parameters().rule.moments; }

 private:
  Steps steps_of(const Samples& data, const Batch& samples, const StepSettings* settings) const {
    const int rows = this->job().batch_rows();
    return {data,
            samples,
            rows,
            ceil_div(samples.rows, rows),
            this->criterion_,
            settings,
            this->scores_.samples_of(0),
            this->sample_weights(0)};
  }

  void enqueue(const Span& span) final {
    const Batch samples = this->job().samples_of(span);
    this->send_sample_weights(samples);
    launch(steps_of(group_->data().train, samples, this->send_settings(span)), group_->data());
    // Streams share the card's eight queues, and a launch that waits for its stream holds up a whole queue.
    if (group_->shares_card()) this->stream_.synchronize();
    if (!launch_rounds_weights()) this->weights_->narrow();
    this->scores_.add_up(samples.rows, 0, this->stream_);
  }

  std::shared_ptr<RunGroup> group_;
  int most_scored_;
  Validator<T> validator_;
};

}  // namespace nnladder::v4
