// A file of its own, so that the two precisions compile side by side.
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/gemm/tensor_gemm.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<float>> tf32_gemms(const GemmSetup<float>& setup) {
  return std::make_unique<GemmsOn<float, TensorBackend<float>>>(
      setup.parameters, TensorBackend<float>{setup.device.sm_count, setup.device.architecture == 90});
}

}  // namespace nnladder::v4
