// A file of its own, so that the tensor-core GEMMs compile side by side.
#include "v4_fused_streams/backends/tensor_backend.cuh"
#include "v4_fused_streams/gemm/gemms.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<Fp16>> fp16_gemms(const Setup<Fp16>& setup) {
  if (!setup.gpu.device.has_ampere()) return turing_gemms(setup);
  return gemms_on(setup, TensorBackend<cuda::Ampere<Fp16>>{setup.gpu.device});
}

}  // namespace nnladder::v4
