#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

template <Pass kPass, class T>
using PlainGemm = Gemm<kPass, Matrix<T>, Matrix<T>>;

// Launches the GEMM on Hopper's wgmma and returns true, if it is large enough to fill the card that way.
template <Pass kPass, class T, class Epilogue>
bool try_hopper_gemm(const Work& work, const PlainGemm<kPass, T>& gemm, const Epilogue& epilogue,
                     int sm_count, const StreamContext& context);

// For the file that defines it.
#define NNL_INSTANTIATE_HOPPER_GEMMS(T)                                                                     \
  template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kForward, T>&, const Activate<T, 1>&,    \
                                int, const StreamContext&);                                                 \
  template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kBackward, T>&, const PassBack<T>&, int, \
                                const StreamContext&);                                                      \
  template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kGradient, T>&, const Update<T>&, int,   \
                                const StreamContext&)

}  // namespace nnladder::v4
