// The kernels for Plan::is_common, in a file of their own so that they compile beside the others.
#include "v4_fused_streams/persistent/mlp_cluster/shapes.cuh"

namespace nnladder::v4::cluster {

Kernel common_kernel(const Plan& plan) { return kernel_in<Bf16, true>(plan); }

}  // namespace nnladder::v4::cluster
