#include "v4_fused_streams/stages.hpp"

#include "common/text.hpp"
#include "v4_fused_streams/engines/graph_engine.cuh"
#include "v4_fused_streams/engines/onchip_mlp_engine.hpp"
#include "v4_fused_streams/engines/streams_engine.cuh"
#include "v4_fused_streams/gemm/cublas.hpp"

namespace nnladder::v4 {
namespace {

template <template <class> class EngineOf>
std::unique_ptr<Engine> on_our_kernels(const Job& job) {
  if (job.precision == Precision::kBf16) return std::make_unique<EngineOf<Bf16>>(job, bf16_gemms);
  return std::make_unique<EngineOf<float>>(job, job.precision == Precision::kTf32 ? tf32_gemms : fp32_gemms);
}

bool is_cnn(const Job& job) { return job.model.layers.front().kind == LayerKind::kConv; }

std::unique_ptr<Engine> on_chip(const Job& job) {
  return is_cnn(job) ? std::make_unique<GraphEngine<Bf16>>(job, bf16_gemms, true) : mlp::make_engine(job);
}

// Data that would leave the network little room is streamed instead, by the stages below these two.
std::string resident_limit(const Job& job) {
  const Dataset& data = *job.data;
  const std::size_t bytes =
      data.bytes.size() + sizeof(float) * (data.floats.size() + data.targets.size() + data.labels.size());
  cuda::open_device(job.device);
  return bytes <= cuda::free_memory() / 3
             ? ""
             : "the data's " + describe_bytes(bytes) + " are too much to keep on the GPU";
}

std::string on_chip_limit(const Job& job) {
  if (const std::string too_large = resident_limit(job); !too_large.empty()) return too_large;
  if (!is_cnn(job)) return mlp::obstacle(job);
  const std::string outside = conv::limit(job, cuda::open_device(job.device).shared_bytes);
  return outside.empty() ? "" : "v4.onchip takes " + outside;
}

std::unique_ptr<Engine> on_cublas(const Job& job) {
  if (job.precision == Precision::kBf16)
    return std::make_unique<StreamsEngine<Bf16>>(job, cublas_gemms<Bf16>);
  return std::make_unique<StreamsEngine<float>>(job, cublas_gemms<float>);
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
  return {{"v4.fused", "Bias, activation, pool, loss and update fused into the GEMMs", fp32, 40,
           on_our_kernels<FusedEngine>, cuda::gpu_obstacle},
          {"v4.streams", "Pinned copies and weight gradients overlap on four streams", fp32, 41,
           on_our_kernels<StreamsEngine>, cuda::gpu_obstacle},
          {"v4.tensor", "Our own tensor-core GEMMs, with FP32 accumulators and master weights", tensor, 42,
           on_our_kernels<StreamsEngine>, cuda::gpu_obstacle},
          {"v4.graph", "Data resident on the GPU; steps replayed from CUDA graphs", all, 43,
           on_our_kernels<GraphEngine>, cuda::gpu_obstacle, resident_limit},
          {"v4.onchip",
           "Small models stay on the chip: an MLP epoch in one launch",
           {Precision::kBf16},
           44,
           on_chip,
           cuda::gpu_obstacle,
           on_chip_limit},
          {"v4.cublas", "Beside the ladder: v4.tensor with cuBLAS for the GEMMs", all, 39, on_cublas,
           gpu_or_cublas_obstacle, nullptr, "v4.tensor"}};
}

}  // namespace nnladder::v4
