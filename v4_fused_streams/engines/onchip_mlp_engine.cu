// v4.onchip's engine for MLPs. The idea of the stage is in onchip/mlp/kernel.cu.
#include "v4_fused_streams/engines/onchip_mlp_engine.hpp"

#include "v4_fused_streams/engines/fused_engine.cuh"
#include "v4_fused_streams/engines/resident_data.hpp"
#include "v4_fused_streams/onchip/mlp/kernel.cuh"

namespace nnladder::v4::mlp {
namespace {

Plan plan_for(const Job& job, const cuda::Device& device) {
  return make_plan(job, Layout(job.model, 1, {.alignment = kAlignment}), device.shared_bytes);
}

// The training data on the GPU. The engines of a sweep share one copy.
struct Resident {
  cuda::DeviceMemory memory;
  Samples samples;
  const std::uint8_t* inputs;

  Resident(const Dataset& data, const Plan& plan, const cuda::Stream& stream)
      : samples(make_resident(data, memory)), inputs(samples.bytes) {
    const bool as_stored = plan.bytes && plan.row_bytes == samples.features;
    auto* padded =
        memory.zeros<std::uint8_t>(as_stored ? 0 : static_cast<std::size_t>(data.count) * plan.row_bytes);
    memory.confirm();
    if (as_stored) return;
    store_inputs(plan, samples, data.count, padded, stream);
    stream.synchronize();
    inputs = padded;
  }
};

// Trains in the cluster. State and inference are v4.fused's, on the same parameters.
template <class T>
class MlpEngine final : public FusedEngine<T> {
 public:
  MlpEngine(const Job& job, const Kernels<T>& kernels, std::shared_ptr<const Resident> data)
      : FusedEngine<T>(job, kernels),
        plan_(plan_for(job, this->device_)),
        data_(data ? std::move(data) : std::make_shared<Resident>(*job.data, plan_, this->stream_)),
        moments_(this->memory_.template zeros<float>(kMomentFloats * moments_per_weight())),
        relay_(this->memory_.template zeros<std::uint8_t>(kRelayBytes)) {}

  int preferred_steps() const override { return 1 << 14; }
  // Twice the clusters, because a run spends as long on the host, drawing weights and scoring them.
  int runs_at_once() const override {
    this->select_device();
    return std::max(1, 2 * clusters_at_once(plan_, this->gpu_->shared_memory));
  }

  Engine::Maker sibling_maker() const override {
    return [kernels = this->kernels_, data = data_](const Job& job) {
      return std::make_unique<MlpEngine>(job, kernels, data);
    };
  }

  bool retune(const Recipe& recipe) override {
    if (UpdateRule<float>(recipe).moments != moments_per_weight()) return false;
    this->set_recipe(recipe);
    return true;
  }

 private:
  int moments_per_weight() const { return this->weights_->parameters().rule.moments; }

  void enqueue(const Span& span) override {
    const Job& job = this->job();
    const Batch samples = job.samples_of(span);
    const Task task{plan_,
                    this->weights_->parameters().master,
                    UpdateRule<float>(job.recipe),
                    data_->inputs,
                    data_->samples,
                    samples,
                    job.batch_rows(),
                    job.recipe.loss,
                    this->send_settings(span),
                    this->scores_.samples_of(0),
                    moments_,
                    relay_};
    mlp::train(task, *this->gpu_);
    this->weights_->narrow();
    this->scores_.add_up(samples.rows, 0, this->stream_);
  }

  Plan plan_;
  std::shared_ptr<const Resident> data_;
  float* moments_;
  std::uint8_t* relay_;
};

}  // namespace

std::string obstacle(int device) {
  return cuda::open_device(device).has_clusters ? ""
                                                : "for an MLP, v4.onchip needs the clusters of a Hopper card "
                                                  "or a B200, and code built for that card";
}

std::string obstacle(const Job& job) {
  if (std::string reason = obstacle(job.device); !reason.empty()) return reason;
  const cuda::Device device = cuda::open_device(job.device);
  cuda::SharedMemoryOptIn opt_in(device.shared_bytes);
  return clusters_at_once(plan_for(job, device), opt_in) > 0
             ? ""
             : "for an MLP, v4.onchip needs a cluster of 16 blocks, which this GPU or MIG slice does not "
               "grant";
}

std::unique_ptr<Engine> make_engine(const Job& job) {
  if (job.precision == Precision::kFp16)
    return std::make_unique<MlpEngine<Fp16>>(job, Kernels<Fp16>{fp16_gemms}, nullptr);
  return std::make_unique<MlpEngine<Bf16>>(job, Kernels<Bf16>{bf16_gemms}, nullptr);
}

}  // namespace nnladder::v4::mlp
