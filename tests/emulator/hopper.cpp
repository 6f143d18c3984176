// The shim is an Ada card, so Hopper's kernels are never chosen. They still have to link.
#include <stdexcept>

#include "v4_fused_streams/engines/onchip_mlp_engine.hpp"
#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/gemm/hopper_gemm.cuh"

namespace nnladder::v4 {

std::string mlp::obstacle(const Job& /*job*/) { return "the shim has no clusters"; }
std::unique_ptr<Engine> mlp::make_engine(const Job& job) { throw std::logic_error(obstacle(job)); }

template <Pass kPass, class Epilogue>
bool try_hopper_product(const Work&, const PlainProduct<kPass>&, const Epilogue&, int, const Lane&) {
  throw std::logic_error("the shim has no wgmma");
}

template bool try_hopper_product(const Work&, const PlainProduct<Pass::kForward>&, const Activate<Bf16, 1>&,
                                 int, const Lane&);
template bool try_hopper_product(const Work&, const PlainProduct<Pass::kBackward>&, const PassBack<Bf16>&,
                                 int, const Lane&);
template bool try_hopper_product(const Work&, const PlainProduct<Pass::kGradient>&, const Update<Bf16>&, int,
                                 const Lane&);

}  // namespace nnladder::v4
