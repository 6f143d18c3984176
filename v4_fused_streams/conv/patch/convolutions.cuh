// Convolutions on Hopper that reuse a patch of their input in shared memory.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/operands.cuh"

namespace nnladder::v4::patch {

// Each launches its kernel and returns true, if that will be faster than the implicit GEMM on mma.sync.
template <class Gemm, class Epilogue>
bool try_convolution(const Work& work, const Gemm& gemm, const Epilogue& epilogue,
                     const StreamContext& context);
template <class T>
bool try_weight_gradient(const Work& work, const ConvGradient<T>& gemm, const Update<T>& epilogue,
                         const StreamContext& context);

// For the files that define them.
#define NNL_INSTANTIATE_CONVOLUTIONS(T)                                                        \
  template bool try_convolution(const Work&, const ConvForward<T>&, const Activate<T, 4>&,     \
                                const StreamContext&);                                         \
  template bool try_convolution(const Work&, const ConvBackward<T>&, const PassBackToNorm<T>&, \
                                const StreamContext&)
#define NNL_INSTANTIATE_WEIGHT_GRADIENT(T)                                                 \
  template bool try_weight_gradient(const Work&, const ConvGradient<T>&, const Update<T>&, \
                                    const StreamContext&)

}  // namespace nnladder::v4::patch
