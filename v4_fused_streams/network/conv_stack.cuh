#pragma once

#include "v4_fused_streams/conv/resident/plan.cuh"
#include "v4_fused_streams/network/lowering.cuh"

namespace nnladder::v4::conv {

// A CNN's leading convolutions as one op, of three launches a step. For Kernels::leading.
template <class T>
LeadingOp<T> make_stack(const Setup<T>& setup, std::span<const FusedLayer<T>> fused);

}  // namespace nnladder::v4::conv
