// v4.onchip's engine for the MLPs that one cluster holds. The idea is in onchip/mlp/kernel.cu.
#pragma once

#include "v4_fused_streams/engines/onchip_engine.cuh"
#include "v4_fused_streams/onchip/mlp/kernel.cuh"

namespace nnladder::v4 {

// With the training samples once more, in rows as the cluster fetches them, unless they are stored that way.
struct ClusterData : OnChipData {
  ClusterData(const Job& job, const mlp::Plan& plan) : OnChipData(job), inputs(train.bytes) {
    if (plan.bytes && plan.row_bytes == train.features) return;
    auto* padded = memory.zeros<std::uint8_t>(static_cast<std::size_t>(job.data->count) * plan.row_bytes);
    memory.confirm();
    mlp::store_inputs(plan, train, job.data->count, padded, stream);
    stream.synchronize();
    inputs = padded;
  }

  const std::uint8_t* inputs;
};

template <class T>
class ClusterEngine final : public OnChipEngine<T> {
 public:
  ClusterEngine(const Job& job, const Kernels<T>& kernels, bool is_in_team, const mlp::Plan& plan,
                const Arriving<ClusterData>& data)
      : OnChipEngine<T>(job, kernels, is_in_team),
        plan_(plan),
        relay_(this->memory_.template zeros<std::uint8_t>(mlp::kRelayBytes)),
        inputs_(data.get()->inputs) {
    this->take(data.get());
  }

  int preferred_steps() const override { return 1 << 14; }

 private:
  void launch(const Batch& samples, const StepSettings* settings) override {
    const Job& job = this->job();
    const mlp::Task task{plan_,
                         this->weights_->parameters().master,
                         UpdateRule<float>(job.recipe),
                         inputs_,
                         this->data_->train,
                         samples,
                         job.recipe.loss,
                         settings,
                         this->scores_.samples_of(0),
                         relay_};
    mlp::train(task, *this->gpu_);
  }

  mlp::Plan plan_;
  std::uint8_t* relay_;
  const std::uint8_t* inputs_;
};

}  // namespace nnladder::v4
