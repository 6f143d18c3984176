// A file of its own, so that the two precisions compile side by side.
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/gemm/tensor_gemm.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<float>> tf32_gemms(const Setup<float>& setup) {
  return std::make_unique<GemmsOn<float, TensorBackend<float>>>(
      setup.parameters, TensorBackend<float>{setup.gpu.device.sm_count, setup.gpu.device.architecture == 90});
}

}  // namespace nnladder::v4
