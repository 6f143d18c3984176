// v4.onchip's engine for the MLPs that one cluster holds. The idea is in onchip/mlp/kernel.cu.
#pragma once

#include "v4_fused_streams/engines/onchip_engine.cuh"
#include "v4_fused_streams/onchip/mlp/kernel.cuh"

namespace nnladder::v4 {

// The cluster fetches whole rows. Unless the training samples are stored that way, they are stored once more.
inline void add_rows(ResidentData& data, int count, const mlp::Plan& plan) {
  data.rows = data.train.bytes;
  if (plan.bytes && plan.row_bytes == data.train.features) return;
  auto* padded = data.memory.zeros<std::uint8_t>(static_cast<std::size_t>(count) * plan.row_bytes);
  data.memory.confirm();
  mlp::store_inputs(plan, data.train, count, padded, data.stream);
  data.stream.synchronize();
  data.rows = padded;
}

template <class T>
class ClusterEngine final : public OnChipEngine<T> {
 public:
  ClusterEngine(const Job& job, const Kernels<T>& kernels, const std::shared_ptr<Team>& team,
                const mlp::Plan& plan)
      : OnChipEngine<T>(job, kernels, team),
        plan_(plan),
        relay_(this->memory_.template zeros<std::uint8_t>(mlp::kRelayBytes)) {
    this->warm_up();
  }

  int preferred_steps() const override { return 1 << 14; }

 private:
  void launch(const ResidentSamples& data, const Batch& samples, const StepSettings* settings) override {
    const Job& job = this->job();
    const mlp::Task task{plan_,
                         this->weights_->parameters().master,
                         UpdateRule<float>(job.recipe),
                         data.rows,
                         data.train,
                         samples,
                         job.recipe.loss,
                         settings,
                         this->scores_.samples_of(0),
                         relay_};
    mlp::train(task, *this->gpu_);
  }

  mlp::Plan plan_;
  std::uint8_t* relay_;
};

}  // namespace nnladder::v4
