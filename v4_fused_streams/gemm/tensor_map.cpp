#include "v4_fused_streams/gemm/tensor_map.hpp"

#include <array>
#include <cstdint>
#include <stdexcept>

#include "common/cuda/runtime.hpp"

namespace nnladder::v4 {
namespace {

// The driver's function is looked up at run time: linking to it would stop the program where there is none.
auto* find_encoder() {
  constexpr const char* kName = "cuTensorMapEncodeTiled";
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cuda::check(cudaGetDriverEntryPointByVersion(kName, &function, 12000, cudaEnableDefault), kName);
#else
  cuda::check(cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault), kName);
#endif
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace

CUtensorMap tensor_map(const void* values, std::initializer_list<TensorAxis> axes) {
  constexpr int kMostAxes = 5;
  std::array<cuuint64_t, kMostAxes> sizes{};
  std::array<cuuint64_t, kMostAxes> stride_bytes{};
  std::array<cuuint32_t, kMostAxes> box{};
  constexpr std::array<cuuint32_t, kMostAxes> kEveryValue{1, 1, 1, 1, 1};
  cuuint32_t rank = 0;
  for (const TensorAxis& axis : axes) {
    sizes.at(rank) = axis.size;
    stride_bytes.at(rank) = axis.stride * sizeof(std::uint16_t);
    box.at(rank++) = axis.box;
  }
  static auto* const kEncode = find_encoder();
  CUtensorMap map;
  if (kEncode == nullptr ||
      kEncode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank, const_cast<void*>(values), sizes.data(),
              &stride_bytes[1], box.data(), kEveryValue.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
              CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed in cuTensorMapEncodeTiled");
  }
  return map;
}

}  // namespace nnladder::v4
