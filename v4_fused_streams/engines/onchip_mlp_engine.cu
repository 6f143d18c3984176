#include "v4_fused_streams/engines/onchip_mlp_engine.hpp"

#include <map>
#include <mutex>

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

  static std::shared_ptr<const Resident> of(const Job& job, const Plan& plan, const cuda::Stream& stream) {
    static std::mutex mutex;
    static std::map<std::pair<const Dataset*, int>, std::weak_ptr<const Resident>> alive;
    const std::scoped_lock lock(mutex);
    std::weak_ptr<const Resident>& known = alive[{job.data, job.device}];
    std::shared_ptr<const Resident> resident = known.lock();
    if (!resident) known = resident = std::make_shared<Resident>(*job.data, plan, stream);
    return resident;
  }
};

// Trains in the cluster. State and inference are v4.fused's, on the same parameters.
class MlpEngine final : public FusedEngine<Bf16> {
 public:
  explicit MlpEngine(const Job& job)
      : FusedEngine(job, bf16_gemms, {.rows = kInferenceRows}),
        plan_(plan_for(job, device_)),
        data_(Resident::of(job, plan_, stream_)),
        moments_(memory_.zeros<float>(kMomentFloats * network_.parameters().rule.moments)),
        relay_(memory_.zeros<std::uint8_t>(kRelayBytes)) {}

  int preferred_steps() const override { return 1 << 14; }
  // Twice the clusters, because a run spends as long on the host, drawing weights and scoring them.
  int runs_at_once() const override { return 2 * clusters_at_once(plan_); }

  bool retune(const Recipe& recipe) override {
    if (UpdateRule<float>(recipe).moments != network_.parameters().rule.moments) return false;
    set_recipe(recipe);
    return true;
  }

  void train(const Span& span, std::span<Score> scores) override {
    Parameters<Bf16> parameters = network_.parameters();
    parameters.rule = UpdateRule<float>(job().recipe);
    const Batch samples = job().samples_of(span);
    mlp::train({plan_, parameters, data_->inputs, data_->samples, samples, job().batch_rows(),
                job().recipe.loss, send_rates(span), scores_.samples_of(0), moments_, relay_},
               stream_);
    scores_.add_up(samples.rows, 0, stream_);
    scores_.read(scores, stream_);
  }

 private:
  static constexpr int kInferenceRows = 2048;

  Plan plan_;
  std::shared_ptr<const Resident> data_;
  float* moments_;
  std::uint8_t* relay_;
};

}  // namespace

std::string obstacle(const Job& job) {
  if (const std::string outside = limit(job); !outside.empty()) return "v4.onchip takes " + outside;
  const cuda::Device device = cuda::open_device(job.device);
  if (device.architecture != 90 || clusters_at_once(plan_for(job, device)) == 0) {
    return "v4.onchip needs CUDA 12.1 and a Hopper card with clusters of 16 blocks for an MLP";
  }
  return "";
}

std::unique_ptr<Engine> make_engine(const Job& job) { return std::make_unique<MlpEngine>(job); }

}  // namespace nnladder::v4::mlp
