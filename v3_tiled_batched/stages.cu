#include "v3_tiled_batched/stages.hpp"

#include "v3_tiled_batched/batched.cuh"
#include "v3_tiled_batched/engine.cuh"
#include "v3_tiled_batched/vectorized.cuh"

namespace nnladder::v3 {
namespace {

template <class Kernels>
Stage stage(const char* name, const char* idea, int rank) {
  const auto make = [](const Job& job) -> std::unique_ptr<Engine> {
    if (job.precision == Precision::kFp64) return std::make_unique<BatchedEngine<double, Kernels>>(job);
    return std::make_unique<BatchedEngine<float, Kernels>>(job);
  };
  const auto predictor = [](const PredictorSpec& spec, const std::vector<double>& parameters) {
    if (spec.precision == Precision::kFp64) return make_predictor<double, Kernels>(spec, parameters);
    return make_predictor<float, Kernels>(spec, parameters);
  };
  return {name, idea, {Precision::kFp32, Precision::kFp64}, rank, make, predictor, cuda::gpu_obstacle};
}

}  // namespace

Stages stages() {
  return {stage<Batched>("v3.batched", "A whole batch a copy and a launch", 30),
          stage<Tiled>("v3.tiled", "Shared-memory tiles", 31),
          stage<Padded>("v3.padded", "One more column a tile: no bank conflicts", 32),
          stage<PreTransposed>("v3.transposed", "Weights also kept pre-transposed: coalesced reads", 33),
          stage<Vectorized>("v3.vectorized", "Register tiles, 16-byte accesses, warp reductions", 34)};
}

}  // namespace nnladder::v3
