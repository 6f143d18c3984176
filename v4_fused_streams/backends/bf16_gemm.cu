// A file of its own, so that the tensor-core GEMMs compile side by side.
#include "v4_fused_streams/backends/tensor_backend.cuh"
#include "v4_fused_streams/gemm/gemms.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<Bf16>> bf16_gemms(const Setup<Bf16>& setup) {
  return gemms_on(setup, TensorBackend<cuda::Ampere<Bf16>>{setup.gpu.device});
}

}  // namespace nnladder::v4
