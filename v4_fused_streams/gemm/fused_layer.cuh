// What v4's kernels work on. A fused layer is a layer with whatever can be folded in behind it.
#pragma once

#include "common/cuda/device.hpp"
#include "common/cuda/device_state.hpp"
#include "common/train/optimizer.hpp"
#include "v4_fused_streams/gemm/handover.hpp"
#include "v4_fused_streams/gemm/norm_terms.cuh"

namespace nnladder::v4 {

constexpr int kAlignment = 8;  // channels: every row of every matrix is whole 16-byte chunks

struct Moments;

// See moments.cuh. The kernel that writes them decides how many parts there are.
struct MomentParts {
  Moments* parts = nullptr;  // [part][pitch]
  int* count = nullptr;
};

// T is how activations and their gradients are stored: float, Bf16 or Fp16. Accumulators are always FP32.
template <class T>
struct FusedLayer {
  PackedLayer layer;                            // a lone activation is a 1x1 pool
  bool pooled = false;                          // a convolution followed by a 2x2 pool
  Activation activation = Activation::kLinear;  // applied last
  Extent out;                                   // after the pool

  T* output = nullptr;             // [rows][out]
  std::uint8_t* argmax = nullptr;  // [rows][out]: which of its four inputs the pool took
  T* gradient = nullptr;           // [rows][layer.out]: of the loss, by the layer's own output
  float gain = 1;                  // of a dropout that overwrites the output
  MomentParts moments{};           // of the output, if batch norm follows in training
  Winners<T> winners{};            // if that has a pool behind it
  NormSums<T> norm{};              // if it starts with batch norm, for whoever makes `gradient`

  // For the profiler: a kernel that passes this often over the inputs and the outputs.
  Work passes(const char* name, int rows, int count) const {
    return {name, 1.0 * count * rows * (layer.in.size() + out.size()) * sizeof(T)};
  }
};

// The FP32 master copy and the optimizer's state, and the same weights as the GEMMs read them.
template <class T>
struct Parameters {
  cuda::DeviceState<float> master;
  T* operands;  // master.parameters itself if T is float
  UpdateRule<float> rule;
  float* gradients = nullptr;  // only under Muon, where they are left for it
};

// What changes from step to step. Kernels read it from device memory, since a graph replays the same
// arguments.
struct StepSettings {
  StepRates<float> rates;
  // In FP16, every gradient carries this power of two from the loss to the update: see
  // engines/loss_scaler.cuh.
  float loss_scale;
  std::uint32_t dropout_key;
  float batch_weight;  // TargetWeights::of_batch

  template <class T>
  __device__ float scale() const {
    return kIsFp16<T> ? loss_scale : 1.0F;
  }
  template <class T>
  __device__ float inverse_scale() const {
    return kIsFp16<T> ? __frcp_rn(loss_scale) : 1.0F;
  }
};

struct Criterion {
  Loss loss = Loss::kCrossEntropy;
  TargetWeights<float> weights{};  // with the classes' in device memory

  __device__ TargetWeights<float> weights_in(const StepSettings& step, const float* of_rows = nullptr,
                                             int row = 0) const {
    return {weights.kept, weights.spread, weights.of_class,
            weights.of_class != nullptr ? step.batch_weight : 1, of_rows != nullptr ? of_rows[row] : 1};
  }
};

// What a network is built from.
template <class T>
struct Setup {
  const Parameters<T>& parameters;
  const Layout& layout;
  cuda::Gpu& gpu;
  int rows;  // of the largest batch
  Precision precision;
  bool trains;  // else it only runs forward
};

// A stream, and the scratch memory that only its kernels use.
struct StreamContext {
  cuda::Gpu* gpu = nullptr;
  cudaStream_t stream = nullptr;
  int index = 0;
  bool pdl = false;  // see cuda::Launch::pdl
  float* partials = nullptr;
  std::size_t partials_size = 0;
  Handover* handover = nullptr;  // in training

  cuda::Launch launch(dim3 grid, dim3 block, std::size_t shared_bytes = 0) const {
    return {grid, block, stream, shared_bytes, pdl, &gpu->shared_memory};
  }
};

constexpr int kStreams = 3;  // the main one and two for weight gradients

}  // namespace nnladder::v4
