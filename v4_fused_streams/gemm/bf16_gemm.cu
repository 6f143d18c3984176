// A file of its own, so that the two precisions compile side by side.
#include "v4_fused_streams/gemm/gemms.cuh"
#include "v4_fused_streams/gemm/tensor_gemm.cuh"

namespace nnladder::v4 {

std::unique_ptr<Products<Bf16>> bf16_products(const ProductSetup<Bf16>& setup) {
  return std::make_unique<ProductsOn<Bf16, TensorBackend<Bf16>>>(
      setup.parameters, TensorBackend<Bf16>{setup.device.multiprocessors, setup.device.architecture == 90});
}

}  // namespace nnladder::v4
