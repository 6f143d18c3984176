// A file of its own, so that the two formats compile side by side.
#include "v4_fused_streams/persistent/mlp_cluster/shapes.cuh"

namespace nnladder::v4::cluster {

Kernel fp16_kernel(const Plan& plan) { return kernel_in<Fp16>(plan); }

}  // namespace nnladder::v4::cluster
