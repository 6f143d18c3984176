// Prediction by an ensemble of small MLPs, in FP32. The rows travel once, and one launch takes them through
// all members. A predictor for each would spend longer on being built than on its arithmetic.
#include "common/cuda/batch_buffer.hpp"
#include "common/cuda/on_gpu.cuh"
#include "common/parallel.hpp"
#include "v4_fused_streams/engines/ensemble.hpp"
#include "v4_fused_streams/persistent/ensemble/plan.hpp"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4::mixture {
namespace {

constexpr int kRows = 16;
constexpr int kMostWidth = 512;  // of a layer, and of the inputs that a block holds at a time
using Column = Pack<float, kRows>;

struct Member {
  ensemble::Plan plan;
  const float* parameters;  // in the model's order, but each layer's weights as [input][unit]
  const InputRule* rules;   // or null
  double share;
};

// A block owns kRows rows of one member, and a thread a unit at a time. Shared memory holds a layer's inputs
// and its outputs, as [input][row], so that one load gives a thread four rows.
__global__ void members_kernel(const Member* members, Samples samples, int count, float* logits) {
  const Member& member = members[blockIdx.y];
  const int first_row = static_cast<int>(blockIdx.x) * kRows;
  const auto thread = static_cast<int>(threadIdx.x);
  samples.stored_width = samples.features;
  samples.rules = member.rules;
  Column* x = cuda::dynamic_shared<Column>();
  Column* y = x + kMostWidth;
  for (int l = 0; l < member.plan.layer_count; ++l) {
    const ensemble::Dense& layer = member.plan.layers[l];
    for (int first = 0; first < layer.inputs; first += kMostWidth) {
      const int inputs = min(kMostWidth, layer.inputs - first);
      for (int i = thread; i < inputs * kRows && l == 0; i += cuda::kBlock)
        x[i / kRows][i % kRows] =
            samples.feature<float>(min(first_row + i % kRows, count - 1), first + i / kRows);
      __syncthreads();  // the inputs are written
      for (int unit = thread; unit < layer.units; unit += cuda::kBlock) {
        Column sums = y[unit];
        if (first == 0)
          unrolled<kRows>([&](int row) { sums[row] = member.parameters[layer.flat.biases + unit]; });
        const float* weights = member.parameters + layer.flat.weights + first * layer.units + unit;
#pragma unroll 8
        for (int k = 0; k < inputs; ++k) {
          const float weight = weights[k * layer.units];
          const Column values = x[k];
          unrolled<kRows>([&](int row) { sums[row] += weight * values[row]; });
        }
        y[unit] = sums;
        for (int row = 0; row < kRows && first + inputs == layer.inputs; ++row) {
          float& value = y[unit][row];
          value = layer.gate != Gate::kNone ? gated_on_gpu(layer.gate, value).value
                                            : activate(layer.activation, value);
        }
      }
      __syncthreads();  // and read
    }
    Column* const outputs = y;
    y = x;
    x = outputs;
  }
  const int outputs = member.plan.layers[member.plan.layer_count - 1].units;
  for (int i = thread; i < min(kRows, count - first_row) * outputs; i += cuda::kBlock)
    logits[(blockIdx.y * count + first_row) * outputs + i] = x[i % outputs][i / outputs];
}

__global__ void mix_kernel(const Member* members, int member_count, const float* logits, int values,
                           double* mixed) {
  const int i = cuda::thread_index();
  if (i >= values) return;
  double sum = 0;
  for (int m = 0; m < member_count; ++m) sum += members[m].share * logits[m * values + i];
  mixed[i] = sum;
}

class Mixture final : public cuda::GpuPredictor {
 public:
  Mixture(const PredictorSpec& spec, std::span<const TrainedMember> trained)
      : GpuPredictor(spec, std::make_shared<cuda::Gpu>(spec.device)),
        count_(static_cast<int>(trained.size())),
        rows_(std::clamp(kValuesAtOnce / std::max(count_ * spec.model.outputs(), spec.model.stored_width()),
                         kRows, 1 << 14)),
        samples_({cuda::SampleSize::of(spec).features, 0, std::make_shared<Expansion>()}, rows_,
                 cuda::HostMemory::kPageable, memory_),
        logits_(memory_.uninitialized<float>(std::size_t{1} * count_ * rows_ * spec.model.outputs())),
        mixed_(memory_.uninitialized<double>(std::size_t{1} * rows_ * spec.model.outputs())) {
    std::vector<Member> members;
    std::vector<std::size_t> firsts{0};
    std::vector<InputRule> rules;
    for (const TrainedMember& one : trained) {
      members.push_back({ensemble::make_plan(one.model, 1), nullptr, nullptr, one.share});
      firsts.push_back(firsts.back() + one.parameters.size());
      std::ranges::copy(one.model.expansion->rules, std::back_inserter(rules));
    }
    std::vector<float> parameters(firsts.back());
    in_pieces(trained.size(), true, spec.threads, [&](std::size_t m, std::size_t end) {
      for (; m < end; ++m) transpose(members[m].plan, trained[m].parameters, &parameters[firsts[m]]);
    });
    const float* device_parameters = cuda::uploaded(parameters, memory_);
    const InputRule* device_rules = cuda::uploaded(rules, memory_);
    memory_.confirm();
    for (std::size_t m = 0; m < members.size(); ++m) {
      const std::size_t own_rules = trained[m].model.expansion->rules.size();
      members[m].parameters = device_parameters + firsts[m];
      if (own_rules > 0) members[m].rules = std::exchange(device_rules, device_rules + own_rules);
    }
    members_ = cuda::uploaded(members, memory_);
    memory_.confirm();
  }

 private:
  static constexpr int kValuesAtOnce = 1 << 20;

  static void transpose(const ensemble::Plan& plan, const std::vector<double>& from, float* to) {
    for (const ensemble::Dense& layer : std::span(plan.layers).first(plan.layer_count)) {
      for (int unit = 0; unit < layer.units; ++unit) {
        to[layer.flat.biases + unit] = static_cast<float>(from[layer.flat.biases + unit]);
        for (int k = 0; k < layer.inputs; ++k)
          to[layer.flat.weights + k * layer.units + unit] =
              static_cast<float>(from[layer.flat.weights + unit * layer.inputs + k]);
      }
    }
  }

  void run(const Samples& samples, int count, const LogitSink& sink) override {
    select_device();
    std::vector<double> mixed;
    for (int first = 0; first < count; first += rows_) {
      const int rows = std::min(rows_, count - first);
      const int values = rows * spec().model.outputs();
      const Samples sent = samples_.send_features(samples.from(0), first, rows, spec().threads, stream_);
      cuda::launch({"members"}, members_kernel,
                   {.grid = dim3(ceil_div(rows, kRows), count_),
                    .block = cuda::kBlock,
                    .stream = stream_,
                    .shared_bytes = 2 * kMostWidth * sizeof(Column),
                    .opt_in = &gpu_->shared_memory},
                   members_, sent, rows, logits_);
      launch_threads({"mix"}, mix_kernel, values, members_, count_, logits_, values, mixed_);
      mixed.resize(values);
      cuda::fetch(mixed.data(), mixed_, values * sizeof(double), stream_);
      sink(first, mixed);
    }
  }

  int count_;  // of members
  int rows_;
  cuda::BatchBuffer samples_;
  float* logits_;  // [member][row][output]
  double* mixed_;
  const Member* members_ = nullptr;
};

bool takes(const TrainedMember& member) {
  const std::vector<Layer>& layers = member.model.layers;
  return mlp_limit(member.model, ensemble::kMostOutputs).empty() &&
         std::ranges::count(layers, LayerKind::kDense, &Layer::kind) <= ensemble::kMostLayers &&
         std::ranges::all_of(layers, [](const Layer& layer) { return layer.out.size() <= kMostWidth; });
}

}  // namespace
}  // namespace nnladder::v4::mixture

namespace nnladder::v4 {

std::unique_ptr<Predictor> make_mixture(const PredictorSpec& spec, std::span<const TrainedMember> members) {
  if (spec.precision != Precision::kFp32 || !std::ranges::all_of(members, mixture::takes)) return nullptr;
  return std::make_unique<mixture::Mixture>(spec, members);
}

}  // namespace nnladder::v4
