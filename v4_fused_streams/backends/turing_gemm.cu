// A file of its own, so that the tensor-core GEMMs compile side by side.
#include "v4_fused_streams/backends/tensor_backend.cuh"
#include "v4_fused_streams/gemm/gemms.cuh"

namespace nnladder::v4 {

std::unique_ptr<Gemms<Fp16>> turing_gemms(const Setup<Fp16>& setup) {
  return gemms_on(setup, TensorBackend<cuda::Turing>{setup.gpu.device});
}

}  // namespace nnladder::v4
