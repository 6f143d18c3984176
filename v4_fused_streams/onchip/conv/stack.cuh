#pragma once

#include <span>

#include "common/cuda/device.hpp"
#include "v4_fused_streams/gemm/fused_layer.cuh"
#include "v4_fused_streams/onchip/conv/plan.cuh"

namespace nnladder::v4::conv {

// A CNN's leading convolutions as three launches a step, in place of their units' own.
class Stack {
 public:
  // What the kernels work on.
  struct Task {
    Plan plan;
    Parameters<Bf16> parameters;
    Bf16* outputs[kMostLevels];  // the units' own
    std::uint8_t* argmax[kMostLevels];
    const Bf16* gradient;  // the last unit's
    float* partials;       // [block][plan.parameters]
  };

  Stack(const Layout& layout, std::span<const FusedLayer<Bf16>> units, const Parameters<Bf16>& parameters,
        int rows, const cuda::Device& device, cuda::DeviceMemory& memory);

  std::size_t units() const { return task_.plan.count; }
  void forward(const Bf16* inputs, int rows, const StreamContext& context) const;
  // From the last unit's gradient to each block's part of the weights'.
  void backward(const Bf16* inputs, int rows, const StreamContext& context) const;
  void update(int rows, const StepRates<float>* rates, const StreamContext& context) const;

 private:
  Task task_;
  Work forward_{"convs_forward"};  // of one image, for the profiler
  Work backward_{"convs_backward"};
};

}  // namespace nnladder::v4::conv
