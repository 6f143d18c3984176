// The emulator has neither wgmma nor clusters, so it declines their kernels. They still have to link.
#include <stdexcept>

#include "v4_fused_streams/conv/patch/convolutions.cuh"
#include "v4_fused_streams/gemm/hopper_gemm.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/kernel.cuh"

namespace nnladder::v4 {
namespace {

void refuse() { throw std::logic_error("the emulator has no clusters"); }

}  // namespace

int cluster::clusters_at_once(const Plan&, cuda::SharedMemoryOptIn&) {
  return cuda::clusters_at_once(+[] {}, {.grid = kBlocks, .block = kThreads, .cluster = kBlocks});
}
void cluster::train(const Common&, std::span<const Run>, cudaStream_t, cuda::SharedMemoryOptIn&) { refuse(); }
void cluster::find_divergence(const Common&, std::span<const Run>, std::int64_t, StepNumber*, cudaStream_t) {
  refuse();
}
void cluster::store_inputs(const Plan&, const Samples&, int, std::uint8_t*, cudaStream_t) { refuse(); }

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
