#pragma once

#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

template <Pass kPass>
using PlainGemm = Gemm<kPass, Matrix<Bf16>, Matrix<Bf16>>;

// Launches the GEMM on Hopper's wgmma and returns true, if it is large enough to fill the card that way.
template <Pass kPass, class Epilogue>
bool try_hopper_gemm(const Work& work, const PlainGemm<kPass>& gemm, const Epilogue& epilogue, int sm_count,
                     const StreamContext& context);

}  // namespace nnladder::v4
