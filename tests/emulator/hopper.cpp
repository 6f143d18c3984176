// The emulator is an Ada card, so Hopper's kernels are never chosen. They still have to link.
#include <stdexcept>

#include "v4_fused_streams/engines/onchip_mlp_engine.hpp"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/hopper_gemm.cuh"

namespace nnladder::v4 {

std::string mlp::obstacle(const Job& /*job*/) { return "the emulator has no clusters"; }
std::unique_ptr<Engine> mlp::make_engine(const Job& job) { throw std::logic_error(obstacle(job)); }

template <Pass kPass, class Epilogue>
bool try_hopper_gemm(const Work&, const PlainGemm<kPass>&, const Epilogue&, int, const StreamContext&) {
  throw std::logic_error("the emulator has no wgmma");
}

template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kForward>&, const Activate<Bf16, 1>&, int,
                              const StreamContext&);
template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kBackward>&, const PassBack<Bf16>&, int,
                              const StreamContext&);
template bool try_hopper_gemm(const Work&, const PlainGemm<Pass::kGradient>&, const Update<Bf16>&, int,
                              const StreamContext&);

}  // namespace nnladder::v4
