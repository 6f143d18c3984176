// convolution/SHAPE/DIRECTION: one convolution in BF16, as v4.graph launches it. SHAPE is
// BATCHxSIDExINPUTSxOUTPUTSkKERNEL, with the padding that keeps the side. The time is that of one call among
// many in a graph, on random values. It includes what is fused: bias and ReLU forward, ReLU's derivative in
// the input gradient, and the bias gradient and SGD's step in the weight gradient.
#include "bench/harness.hpp"
#include "common/random.hpp"
#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/network/lowering.cuh"
#include "v4_fused_streams/network/weights.cuh"

namespace nnladder::bench {
namespace {

using v4::Bf16;

struct Size {
  int batch;
  int side;
  int inputs;
  int outputs;
  int kernel;

  std::string name() const {
    using std::to_string;
    return to_string(batch) + "x" + to_string(side) + "x" + to_string(inputs) + "x" + to_string(outputs) +
           "k" + to_string(kernel);
  }
  std::string layers() const {
    using std::to_string;
    return "conv" + to_string(inputs) + "k1,relu,conv" + to_string(outputs) + "k" + to_string(kernel) + "p" +
           to_string(kernel / 2) + ",relu,globalavg,dense2";
  }
};

constexpr Size kSizes[] = {{128, 64, 16, 32, 3},  {128, 64, 64, 64, 3},  {512, 32, 32, 32, 3},
                           {512, 32, 64, 128, 3}, {512, 28, 64, 64, 3},  {512, 14, 128, 128, 3},
                           {512, 8, 256, 512, 3}, {512, 4, 512, 512, 3}, {256, 32, 16, 32, 5},
                           {256, 16, 64, 128, 5}};

// The second layer of a model, with the first one's output as its input.
class Convolution {
 public:
  explicit Convolution(const Size& size)
      : rows_(size.batch),
        model_(parse_model(size.layers(), {1, size.side, size.side})),
        weights_(model_, rows_, {.alignment = v4::kAlignment}, UpdateRule<float>(Recipe()), gpu_),
        setup_(weights_.setup(rows_, Precision::kBf16, true)),
        previous_(with_random_values(0)),
        own_(with_random_values(1)),
        gemms_(v4::bf16_gemms(setup_)),
        settings_(gpu_.memory.zeros<v4::StepSettings>(1)) {  // a rate of zero
    const std::size_t partials = v4::partials_size(weights_.layout(), rows_, gpu_.device.sm_count);
    context_ = {&gpu_, gpu_.stream, 0, false, gpu_.memory.zeros<float>(partials), partials};
    weights_.load(initial_state(model_, Initialization::kHe, 0));
  }

  void forward() const { gemms_->forward(own_, previous_.output, rows_, context_); }
  void input_gradient() const { gemms_->backward(own_, previous_, rows_, context_); }
  void weight_gradient() const { gemms_->update(own_, previous_.output, rows_, settings_, context_); }

  double seconds_of(void (Convolution::*direction)() const) const {
    constexpr int kCalls = 10;
    const cuda::Graph graph(gpu_.stream, [&] {
      for (int call = 0; call < kCalls; ++call) (this->*direction)();
    });
    const cuda::Event start(cuda::Event::kTimed);
    const cuda::Event end(cuda::Event::kTimed);
    graph.launch(gpu_.stream);
    start.record(gpu_.stream);
    graph.launch(gpu_.stream);
    end.record(gpu_.stream);
    return end.seconds_since(start) / kCalls;
  }

 private:
  v4::FusedLayer<Bf16> with_random_values(int index) {
    const v4::FusedLayer<Bf16> fused =
        v4::with_buffers(v4::group_layers(weights_.layout(), true)[index], setup_);
    gpu_.memory.confirm();
    Random random(index);
    std::vector<Bf16> sample(fused.out.size());
    for (Bf16& value : sample) value = static_cast<float>(random.normal());
    for (std::size_t row = 0; row < static_cast<std::size_t>(rows_); ++row) {
      for (Bf16* to : {fused.output, fused.gradient})
        cuda::copy_async(to + row * sample.size(), sample.data(), sample.size() * sizeof(Bf16), gpu_.stream);
    }
    return fused;
  }

  cuda::Gpu gpu_{0};
  int rows_;
  Model model_;
  v4::Weights<Bf16> weights_;
  v4::Setup<Bf16> setup_;
  v4::FusedLayer<Bf16> previous_;
  v4::FusedLayer<Bf16> own_;
  std::unique_ptr<v4::Gemms<Bf16>> gemms_;
  const v4::StepSettings* settings_;
  v4::StreamContext context_;
};

constexpr std::pair<const char*, void (Convolution::*)() const> kDirections[] = {
    {"forward", &Convolution::forward},
    {"input_gradient", &Convolution::input_gradient},
    {"weight_gradient", &Convolution::weight_gradient}};

}  // namespace

void register_benchmarks() {
  if (!cuda::gpu_obstacle(Precision::kBf16, 0).empty()) return;
  for (const Size& size : kSizes) {
    const auto made = std::make_shared<std::optional<Convolution>>();
    for (const auto& [name, direction] : kDirections) {
      add("convolution/" + size.name() + "/" + name, 5,
          [size, made, direction = direction](benchmark::State& /*state*/) {
            if (!*made) made->emplace(size);
            return (*made)->seconds_of(direction);
          });
    }
  }
}

}  // namespace nnladder::bench
