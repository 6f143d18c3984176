#include "v4_fused_streams/gemm/tensor_map.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "common/cuda/driver.hpp"

namespace nnladder::v4 {
namespace {

constexpr int kMostAxes = 5;
constexpr std::array<cuuint32_t, kMostAxes> kEveryValue{1, 1, 1, 1, 1};

}  // namespace

CUtensorMap tensor_map(const void* values, std::initializer_list<TensorAxis> axes) {
  std::array<cuuint64_t, kMostAxes> sizes{};
  std::array<cuuint64_t, kMostAxes> stride_bytes{};
  std::array<cuuint32_t, kMostAxes> box{};
  cuuint32_t rank = 0;
  for (const TensorAxis& axis : axes) {
    sizes.at(rank) = axis.size;
    stride_bytes.at(rank) = axis.stride * sizeof(std::uint16_t);
    box.at(rank++) = axis.box;
  }
  static auto* const kEncode =
      cuda::driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  CUtensorMap map;
  if (kEncode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank, const_cast<void*>(values), sizes.data(),
              &stride_bytes[1], box.data(), kEveryValue.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
              box[0] == 32 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed in cuTensorMapEncodeTiled");
  }
  return map;
}

std::optional<CUtensorMap> im2col_map(const void* values, const FilterPlaces& places, int side) {
  constexpr int kLargestCorner = 64;
  constexpr cuuint64_t kFewestBytes =
      128 * cuuint64_t{1024};  // drivers up to CUDA 13.1 describe less wrongly
  const auto [height, width, channels, pitch] = places.picture;
  const std::array lower{places.origin, places.origin};
  const std::array upper{places.origin + places.width - width, places.origin + places.height - height};
  const std::array sizes{static_cast<cuuint64_t>(pitch), static_cast<cuuint64_t>(width),
                         static_cast<cuuint64_t>(height), static_cast<cuuint64_t>(places.samples)};
  const cuuint64_t pixel = sizes[0] * sizeof(std::uint16_t);
  const std::array stride_bytes{pixel, pixel * width, pixel * width * height};
  if (pitch % side != 0 || stride_bytes.back() * places.samples < kFewestBytes ||
      std::max({std::abs(lower[0]), std::abs(upper[0]), width - places.width}) > kLargestCorner) {
    return std::nullopt;
  }
  static auto* const kEncode =
      cuda::driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  CUtensorMap map;
  if (kEncode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizes.size(), const_cast<void*>(values), sizes.data(),
              stride_bytes.data(), lower.data(), upper.data(), side, side, kEveryValue.data(),
              CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    throw std::runtime_error("CUDA failed in cuTensorMapEncodeIm2col");
  }
  return map;
}

}  // namespace nnladder::v4
