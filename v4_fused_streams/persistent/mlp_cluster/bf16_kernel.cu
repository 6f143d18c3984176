// A file of its own, so that the two formats compile side by side.
#include "v4_fused_streams/persistent/mlp_cluster/shapes.cuh"

namespace nnladder::v4::cluster {

Kernel bf16_kernel(const Plan& plan) { return kernel_in<Bf16>(plan); }

}  // namespace nnladder::v4::cluster
