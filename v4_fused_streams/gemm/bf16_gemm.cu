// A file of its own, so that the two precisions compile side by side.
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/gemm/tensor_gemm.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<Bf16>> bf16_gemms(const Setup<Bf16>& setup) {
  return std::make_unique<GemmsOn<Bf16, TensorBackend<Bf16>>>(
      setup.parameters, TensorBackend<Bf16>{setup.gpu.device.sm_count, setup.gpu.device.architecture == 90});
}

}  // namespace nnladder::v4
