#include "v3_tiled_batched/stages.hpp"

#include "v3_tiled_batched/coalesced.cuh"
#include "v3_tiled_batched/engine.cuh"
#include "v3_tiled_batched/vectorized.cuh"

namespace nnladder::v3 {
namespace {

template <class Kernels>
void attach(Stage& stage) {
  stage.make = [](const Job& job) -> std::unique_ptr<Engine> {
    if (job.precision == Precision::kFp64) return std::make_unique<BatchedEngine<double, Kernels>>(job);
    return std::make_unique<BatchedEngine<float, Kernels>>(job);
  };
  stage.make_predictor = [](const PredictorSpec& spec, const std::vector<double>& parameters) {
    if (spec.precision == Precision::kFp64) return make_predictor<double, Kernels>(spec, parameters);
    return make_predictor<float, Kernels>(spec, parameters);
  };
  stage.obstacle = cuda::gpu_obstacle;
  limit_to_basics(stage);
}

}  // namespace

Stages stages() {
  Stages all = listed_stages();
  attach<Batched>(stage_called(all, "v3.batched"));
  attach<Coalesced>(stage_called(all, "v3.coalesced"));
  attach<Tiled>(stage_called(all, "v3.tiled"));
  attach<Padded>(stage_called(all, "v3.padded"));
  attach<PreTransposed>(stage_called(all, "v3.transposed"));
  attach<Registers>(stage_called(all, "v3.registers"));
  attach<Vectorized>(stage_called(all, "v3.vectorized"));
  return all;
}

}  // namespace nnladder::v3
