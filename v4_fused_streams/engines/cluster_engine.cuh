// v4.onchip's engine for the MLPs that one cluster holds. The idea is in persistent/mlp_cluster/kernel.cu.
#pragma once

#include "v4_fused_streams/engines/onchip_engine.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/kernel.cuh"

namespace nnladder::v4 {

// The cluster fetches whole rows. Unless the training samples are stored that way, they are stored once more.
inline void add_rows(ResidentData& data, int count, const cluster::Plan& plan) {
  data.rows = data.train.bytes;
  if (plan.bytes && plan.row_bytes == data.train.features) return;
  auto* padded = data.memory.zeros<std::uint8_t>(static_cast<std::size_t>(count) * plan.row_bytes);
  data.memory.confirm();
  cluster::store_inputs(plan, data.train, count, padded, data.stream);
  data.stream.synchronize();
  data.rows = padded;
}

template <class T>
class ClusterEngine final : public OnChipEngine<T> {
 public:
  ClusterEngine(const Job& job, const Kernels<T>& kernels, const std::shared_ptr<RunGroup>& group,
                const cluster::Plan& plan)
      : OnChipEngine<T>(job, kernels, group),
        plan_(plan),
        relay_(this->memory_.template zeros<std::uint8_t>(cluster::kRelayBytes)) {
    this->warm_up();
  }

  int preferred_steps() const override { return 1 << 14; }

  // For ClusterWave.
  cuda::Gpu& gpu() const { return *this->gpu_; }
  const Layout& layout() const { return this->weights_->layout(); }
  cluster::Common common(const ResidentSamples& data, const Batch& samples) const {
    return {plan_, data.rows, data.train, samples.first, samples.rows, this->job().recipe.loss};
  }
  void take_weights(const float* on_device) const {
    const cuda::DeviceState<float>& master = this->weights_->parameters().master;
    cuda::copy_async(master.parameters, on_device, master.count * sizeof(float), this->stream_);
    this->weights_->narrow();
  }

 private:
  void launch(const Steps& steps, const ResidentSamples& data) override {
    const cluster::Run run = cluster::run_of(this->weights_->parameters().master, this->job().recipe,
                                             steps.samples.order, steps.settings, steps.scores, relay_);
    cluster::train(common(data, steps.samples), {&run, 1}, this->stream_, this->gpu_->shared_memory);
  }

  cluster::Plan plan_;
  std::uint8_t* relay_;
};

}  // namespace nnladder::v4
