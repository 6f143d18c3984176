// The emulator has no wgmma, so it declines the kernels that use it. They still have to link.
#include "v4_fused_streams/conv/patch/convolutions.cuh"
#include "v4_fused_streams/gemm/hopper_gemm.cuh"

namespace nnladder::v4 {

template <class Gemm, class Epilogue>
bool try_hopper_gemm(const Work&, const Gemm&, const Epilogue&, const StreamContext&) {
  return false;
}

NNL_INSTANTIATE_HOPPER_GEMMS(Bf16);
NNL_INSTANTIATE_HOPPER_GEMMS(Fp16);

namespace patch {

template <class Gemm, class Epilogue>
bool try_convolution(const Work&, const Gemm&, const Epilogue&, const StreamContext&) {
  return false;
}

template <class T>
bool try_weight_gradient(const Work&, const ConvGradient<T>&, const Update<T>&, const StreamContext&) {
  return false;
}

NNL_INSTANTIATE_CONVOLUTIONS(Bf16);
NNL_INSTANTIATE_CONVOLUTIONS(Fp16);
NNL_INSTANTIATE_WEIGHT_GRADIENT(Bf16);
NNL_INSTANTIATE_WEIGHT_GRADIENT(Fp16);

}  // namespace patch

}  // namespace nnladder::v4
