#pragma once

#include "v4_fused_streams/network/lowering.cuh"
#include "v4_fused_streams/onchip/conv/plan.cuh"

namespace nnladder::v4::conv {

// A CNN's leading convolutions as one op, of three launches a step. For Kernels::leading.
LeadingOp<Bf16> make_stack(const Setup<Bf16>& setup, std::span<const FusedLayer<Bf16>> fused);

}  // namespace nnladder::v4::conv
