#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4 {

// Launches the GEMM on Hopper's wgmma and returns true, if it is large enough to fill the card that way.
template <class Gemm, class Epilogue>
bool try_hopper_gemm(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                     const StreamContext& context);

// For the file that defines it.
#define NNL_INSTANTIATE_HOPPER_GEMMS(T)                                                                  \
  template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kForward, T>&, const Activate<T, 1>&, \
                                const StreamContext&);                                                   \
  template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kBackward, T>&, const PassBack<T>&,   \
                                const StreamContext&);                                                   \
  template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kGradient, T>&, const Update<T>&,     \
                                const StreamContext&);                                                   \
  template bool try_hopper_gemm(const Work&, const ConvForward<T>&, const Activate<T, 1>&,               \
                                const StreamContext&);                                                   \
  template bool try_hopper_gemm(const Work&, const ConvBackward<T>&, const PassBackToNorm<T>&,           \
                                const StreamContext&);                                                   \
  template bool try_hopper_gemm(const Work&, const ConvGradient<T>&, const Update<T>&, const StreamContext&)

}  // namespace nnladder::v4
