// v4.onchip's engine for the CNNs that one launch trains. The idea is in persistent/cnn/kernel.cu.
#pragma once

#include "v4_fused_streams/engines/onchip_engine.cuh"
#include "v4_fused_streams/persistent/cnn/kernel.cuh"

namespace nnladder::v4 {

template <class T>
class CnnEngine final : public OnChipEngine<T> {
 public:
  CnnEngine(const Job& job, const Kernels<T>& kernels)
      : OnChipEngine<T>(job, kernels, std::make_shared<RunGroup>(job, 1)),
        task_(
            cnn::make_task(this->weights_->setup(job.batch_rows(), job.precision, true), this->criterion_)) {
    this->warm_up();
  }

  int preferred_steps() const override { return 1 << 10; }

 private:
  bool launch_rounds_weights() const override { return true; }

  void launch(const ResidentSamples& data, const Batch& samples, const StepSettings* settings) override {
    const int rows = this->job().batch_rows();
    cnn::Task<T> task = task_;
    task.use(UpdateRule<float>(this->job().recipe));  // `retune` may have changed it
    cnn::train(
        task,
        {data.train, samples, rows, ceil_div(samples.rows, rows), settings, this->scores_.samples_of(0)},
        *this->gpu_);
  }

  cnn::Task<T> task_;
};

}  // namespace nnladder::v4
