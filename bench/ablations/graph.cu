#include "bench/ablations/ablations.hpp"
#include "v4_fused_streams/engines/graph_engine.cuh"

namespace nnladder::bench {
namespace {

Stage variant(const char* name, v4::GraphIdeas ideas) {
  const auto make = [ideas](const Job& job) {
    return std::make_unique<v4::GraphEngine<v4::Bf16>>(
        job, v4::Kernels<v4::Bf16>{.gemms = v4::bf16_gemms, .may_pad_input = true}, ideas);
  };
  return {.name = name,
          .idea = "",
          .precisions = {Precision::kBf16},
          .make = make,
          .obstacle = cuda::gpu_obstacle};
}

}  // namespace

Stages graph_ablations() {
  return {variant("resident-data", {.graphs = false, .pdl = false}), variant("graphs", {.pdl = false})};
}

Stages norm_ablations() {
  return {variant("separate-passes", {.hands_over = false, .shares_sms = false}),
          variant("sums-in-epilogue", {.shares_sms = false})};
}

}  // namespace nnladder::bench
