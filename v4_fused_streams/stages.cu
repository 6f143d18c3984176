#include "v4_fused_streams/stages.hpp"

#include "common/text.hpp"
#include "v4_fused_streams/engines/graph_engine.cuh"
#include "v4_fused_streams/engines/onchip_mlp_engine.hpp"
#include "v4_fused_streams/engines/streams_engine.cuh"
#include "v4_fused_streams/gemm/cublas.hpp"
#include "v4_fused_streams/onchip/conv/stack.cuh"
#include "v4_fused_streams/onchip/mlp/plan.hpp"

namespace nnladder::v4 {
namespace {

// A stage's GEMMs at each precision.
struct GemmTable {
  MakeGemms<Bf16> bf16;
  MakeGemms<float> tf32;
  MakeGemms<float> fp32;

  // Calls use(Kernels<T>).
  template <class Use>
  auto with_kernels(Precision precision, const Use& use) const {
    if (precision == Precision::kBf16) return use(Kernels<Bf16>{bf16});
    return use(Kernels<float>{precision == Precision::kTf32 ? tf32 : fp32});
  }
};
constexpr GemmTable kOurGemms{bf16_gemms, tf32_gemms, fp32_gemms};
constexpr GemmTable kCublasGemms{cublas_gemms<Bf16>, cublas_gemms<float>, cublas_gemms<float>};

template <template <class> class EngineOf>
Stage stage(const char* name, const char* idea, std::vector<Precision> precisions, int rank,
            const GemmTable& gemms = kOurGemms) {
  const auto make = [gemms](const Job& job) {
    return gemms.with_kernels(job.precision,
                              [&]<class T>(const Kernels<T>& kernels) -> std::unique_ptr<Engine> {
                                return std::make_unique<EngineOf<T>>(job, kernels);
                              });
  };
  const auto predictor = [gemms](const PredictorSpec& spec, const std::vector<double>& parameters) {
    return gemms.with_kernels(spec.precision,
                              [&](const auto& kernels) { return make_predictor(spec, parameters, kernels); });
  };
  return {name, idea, std::move(precisions), rank, make, predictor, cuda::gpu_obstacle};
}

// Data that would leave the network little room is streamed instead, by the stages below v4.graph.
std::string resident_limit(const Job& job) {
  const Dataset& data = *job.data;
  const std::size_t bytes =
      data.bytes.size() + sizeof(float) * (data.floats.size() + data.targets.size() + data.labels.size());
  cuda::open_device(job.device);
  return bytes <= cuda::free_memory() / 3
             ? ""
             : "the data's " + describe_bytes(bytes) + " are too much to keep on the GPU";
}

bool is_cnn(const Model& model) { return model.layers.front().kind == LayerKind::kConv; }

Kernels<Bf16> on_chip_kernels(const Model& model) {
  return is_cnn(model) ? Kernels<Bf16>{bf16_gemms, conv::kLayout.im2col, conv::make_stack}
                       : Kernels<Bf16>{bf16_gemms};
}

std::string on_chip_range(const Model& model, int rows, int device) {
  const std::string outside = is_cnn(model) ? conv::limit(model, rows, cuda::open_device(device).shared_bytes)
                                            : mlp::limit(model, rows);
  return outside.empty() ? "" : "v4.onchip takes " + outside;
}

Stage on_chip_stage() {
  return {
      .name = "v4.onchip",
      .idea = "Small models stay on the chip: an MLP epoch in one launch",
      .precisions = {Precision::kBf16},
      .rank = 44,
      .make = [](const Job& job) -> std::unique_ptr<Engine> {
        if (!is_cnn(job.model)) return mlp::make_engine(job);
        return std::make_unique<GraphEngine<Bf16>>(job, on_chip_kernels(job.model));
      },
      .make_predictor =
          [](const PredictorSpec& spec, const std::vector<double>& parameters) {
            return make_predictor(spec, parameters, on_chip_kernels(spec.model));
          },
      .obstacle = cuda::gpu_obstacle,
      .limit =
          [](const Job& job) {
            std::string reason = resident_limit(job);
            if (reason.empty()) reason = on_chip_range(job.model, job.batch_rows(), job.device);
            return reason.empty() && !is_cnn(job.model) ? mlp::obstacle(job) : reason;
          },
      .predictor_limit = [](const PredictorSpec& spec) { return on_chip_range(spec.model, 1, spec.device); }};
}

std::string gpu_or_cublas_obstacle(Precision precision, int device) {
  const std::string obstacle = cuda::gpu_obstacle(precision, device);
  return obstacle.empty() ? cublas_obstacle() : obstacle;
}

}  // namespace

Stages stages() {
  const std::vector fp32{Precision::kFp32};
  const std::vector tensor{Precision::kBf16, Precision::kTf32};
  const std::vector all{Precision::kBf16, Precision::kTf32, Precision::kFp32};
  Stage graph =
      stage<GraphEngine>("v4.graph", "Data resident on the GPU; steps replayed from CUDA graphs", all, 43);
  graph.limit = resident_limit;
  Stage cublas = stage<StreamsEngine>("v4.cublas", "Beside the ladder: v4.tensor with cuBLAS for the GEMMs",
                                      all, 39, kCublasGemms);
  cublas.obstacle = gpu_or_cublas_obstacle;
  cublas.varies = "v4.tensor";
  return {
      stage<FusedEngine>("v4.fused", "Bias, activation, pool, loss and update fused into the GEMMs", fp32,
                         40),
      stage<StreamsEngine>("v4.streams", "Pinned copies and weight gradients overlap on four streams", fp32,
                           41),
      stage<StreamsEngine>(
          "v4.tensor", "Our own tensor-core GEMMs, with FP32 accumulators and master weights", tensor, 42),
      graph,
      on_chip_stage(),
      cublas};
}

}  // namespace nnladder::v4
