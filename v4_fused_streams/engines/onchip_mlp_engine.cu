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
class MlpEngine final : public FusedEngine<Bf16> {
 public:
  MlpEngine(const Job& job, std::shared_ptr<const Resident> data)
      : FusedEngine(job, {bf16_gemms}),
        plan_(plan_for(job, device_)),
        data_(data ? std::move(data) : std::make_shared<Resident>(*job.data, plan_, stream_)),
        moments_(memory_.zeros<float>(kMomentFloats * weights_->parameters().rule.moments)),
        relay_(memory_.zeros<std::uint8_t>(kRelayBytes)) {}

  int preferred_steps() const override { return 1 << 14; }
  // Twice the clusters, because a run spends as long on the host, drawing weights and scoring them.
  int runs_at_once() const override {
    select_device();
    return 2 * clusters_at_once(plan_, gpu_->shared_memory);
  }

  Maker sibling_maker() const override {
    return [data = data_](const Job& job) { return std::make_unique<MlpEngine>(job, data); };
  }

  bool retune(const Recipe& recipe) override {
    if (UpdateRule<float>(recipe).moments != weights_->parameters().rule.moments) return false;
    set_recipe(recipe);
    return true;
  }

  void train(const Span& span, std::span<Score> scores) override {
    select_device();
    Parameters<Bf16> parameters = weights_->parameters();
    parameters.rule = UpdateRule<float>(job().recipe);
    const Batch samples = job().samples_of(span);
    mlp::train({plan_, parameters, data_->inputs, data_->samples, samples, job().batch_rows(),
                job().recipe.loss, send_rates(span), scores_.samples_of(0), moments_, relay_},
               *gpu_);
    scores_.add_up(samples.rows, 0, stream_);
    scores_.read(scores, stream_);
  }

 private:
  Plan plan_;
  std::shared_ptr<const Resident> data_;
  float* moments_;
  std::uint8_t* relay_;
};

}  // namespace

std::string obstacle(const Job& job) {
  const cuda::Device device = cuda::open_device(job.device);
  cuda::SharedMemoryOptIn opt_in(device.shared_bytes);
  if (device.architecture != 90 || clusters_at_once(plan_for(job, device), opt_in) == 0) {
    return "v4.onchip needs CUDA 12.1 and a Hopper card with clusters of 16 blocks for an MLP";
  }
  return "";
}

std::unique_ptr<Engine> make_engine(const Job& job) { return std::make_unique<MlpEngine>(job, nullptr); }

}  // namespace nnladder::v4::mlp
