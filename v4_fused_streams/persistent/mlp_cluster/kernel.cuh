#pragma once

#include "v4_fused_streams/gemm/fused_layer.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/plan.hpp"

namespace nnladder::v4::cluster {

constexpr std::size_t kRelayBytes = std::size_t{2} * kBlocks * kWarps * kTileBytes;

constexpr int kMostRuns = 16;  // of one launch

// One launch is any number of consecutive steps, for one run or for several. This is what they have in
// common.
struct Common {
  Plan plan;
  const std::uint8_t* inputs;  // all samples, as store_inputs left them
  Samples targets;
  int first_position;  // in the epoch's order
  int rows;            // of all the steps
  Loss loss;
};

struct Run {
  float* weights = nullptr;
  float* momenta = nullptr;  // null without momentum
  float momentum = 0;
  float weight_decay = 0;
  Shuffle order;
  const StepSettings* settings = nullptr;  // [step]
  Score* scores = nullptr;                 // [sample]
  std::uint8_t* relay = nullptr;           // room for kRelayBytes
};

inline Run run_of(const cuda::DeviceState<float>& master, const Recipe& recipe, const Shuffle& order,
                  const StepSettings* settings, Score* scores, std::uint8_t* relay) {
  const UpdateRule<float> rule(recipe);
  return {master.parameters,
          rule.moments > 0 ? master.first : nullptr,
          rule.momentum,
          rule.coupled_decay,
          order,
          settings,
          scores,
          relay};
}

// What one cluster works on.
struct Task : Common, Run {};

struct Runs {
  Run of_cluster[kMostRuns];
};

using Kernel = void (*)(Common, Runs);
Kernel bf16_kernel(const Plan& plan);
Kernel fp16_kernel(const Plan& plan);
Kernel common_kernel(const Plan& plan);

// inputs[count][plan.row_bytes], from samples in device memory.
void store_inputs(const Plan& plan, const Samples& samples, int count, std::uint8_t* inputs,
                  cudaStream_t stream);

// Changes the master weights and their momentum, and not the GEMMs' copy.
void train(const Common& common, std::span<const Run> runs, cudaStream_t stream,
           cuda::SharedMemoryOptIn& opt_in);

using StepNumber = unsigned long long;  // NOLINT(google-runtime-int): as atomicMin takes it
constexpr StepNumber kNoStep = ~StepNumber{0};

// After `train`, lowers steps[run] to the first whose loss was not finite. The launch's begin at
// `first_step`.
void find_divergence(const Common& common, std::span<const Run> runs, std::int64_t first_step,
                     StepNumber* steps, cudaStream_t stream);

// How many runs the card can train at once.
int clusters_at_once(const Plan& plan, cuda::SharedMemoryOptIn& opt_in);

}  // namespace nnladder::v4::cluster
