// The emulator has neither wgmma nor clusters, so it declines their kernels. They still have to link.
#include <stdexcept>

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/hopper_gemm.cuh"
#include "v4_fused_streams/onchip/mlp/kernel.cuh"

namespace nnladder::v4 {

int mlp::clusters_at_once(const Plan&, cuda::SharedMemoryOptIn&) { return 0; }
void mlp::train(const Task&, cuda::Gpu&) { throw std::logic_error("the emulator has no clusters"); }
void mlp::store_inputs(const Plan&, const Samples&, int, std::uint8_t*, cudaStream_t) {
  throw std::logic_error("the emulator has no clusters");
}

template <Pass kPass, class Epilogue>
bool try_hopper_gemm(const Work&, const PlainGemm<kPass>&, const Epilogue&, int, const StreamContext&) {
  return false;
}

template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kForward>&, const Activate<Bf16, 1>&, int,
                              const StreamContext&);
template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kBackward>&, const PassBack<Bf16>&, int,
                              const StreamContext&);
template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kGradient>&, const Update<Bf16>&, int,
                              const StreamContext&);

}  // namespace nnladder::v4
