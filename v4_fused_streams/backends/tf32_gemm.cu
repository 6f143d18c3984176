// A file of its own, so that the tensor-core GEMMs compile side by side.
#include "v4_fused_streams/backends/tensor_backend.cuh"
#include "v4_fused_streams/gemm/gemms.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<float>> tf32_gemms(const Setup<float>& setup) {
  return gemms_on(setup, TensorBackend<cuda::Ampere<float>>{setup.gpu.device});
}

}  // namespace nnladder::v4
