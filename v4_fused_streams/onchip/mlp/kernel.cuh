#pragma once

#include "v4_fused_streams/gemm/fused_layer.cuh"
#include "v4_fused_streams/onchip/mlp/plan.hpp"

namespace nnladder::v4::mlp {

constexpr std::size_t kRelayBytes = std::size_t{2} * kBlocks * kWarps * kTileBytes;

// One launch: any number of consecutive steps.
struct Task {
  Plan plan;
  cuda::DeviceState<float> master;
  UpdateRule<float> rule;
  const std::uint8_t* inputs;  // all samples, as store_inputs left them
  Samples targets;
  Batch samples;  // of all the steps
  Loss loss;
  const StepSettings* settings;  // [step]
  Score* scores;                 // [sample]
  std::uint8_t* relay;           // room for kRelayBytes
};

using Kernel = void (*)(Task);
Kernel bf16_kernel(const Plan& plan);
Kernel fp16_kernel(const Plan& plan);
Kernel common_kernel(const Plan& plan);

// inputs[count][plan.row_bytes], from samples in device memory.
void store_inputs(const Plan& plan, const Samples& samples, int count, std::uint8_t* inputs,
                  cudaStream_t stream);

// Changes the master weights and their momentum, and not the GEMMs' copy.
void train(const Task& task, cuda::Gpu& gpu);

// How many such launches the card can run at once.
int clusters_at_once(const Plan& plan, cuda::SharedMemoryOptIn& opt_in);

}  // namespace nnladder::v4::mlp
