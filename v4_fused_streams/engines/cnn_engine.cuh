// v4.onchip's engine for the CNNs that one launch trains. The idea is in persistent/cnn/kernel.cu.
#pragma once

#include "v4_fused_streams/engines/onchip_engine.cuh"
#include "v4_fused_streams/persistent/cnn/kernel.cuh"

namespace nnladder::v4 {

template <class T>
class CnnEngine final : public OnChipEngine<T> {
 public:
  CnnEngine(const Job& job, const Kernels<T>& kernels)
      : OnChipEngine<T>(job, kernels, std::make_shared<RunGroup>(send_data(job), 1)),
        task_(cnn::make_task(this->weights_->setup(job.batch_rows(), job.precision, true))) {
    this->warm_up();
  }

  // Under a watchdog, launches start short, and the training loop lets them grow by their measured time.
  int preferred_steps() const override { return this->device_.has_watchdog ? 1 : 1 << 10; }

 private:
  bool launch_rounds_weights() const override { return true; }

  void launch(const Steps& steps, const ResidentSamples& /*data*/) override {
    task_.use(UpdateRule<float>(this->job().recipe));  // `retune` may have changed it
    cnn::train(task_, steps, *this->gpu_);
  }

  cnn::Task<T> task_;
};

}  // namespace nnladder::v4
