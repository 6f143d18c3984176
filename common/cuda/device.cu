#include <cuda_runtime.h>

#include <cstdlib>
#include <stdexcept>

#include "common/cuda/device.hpp"

namespace nnladder::cuda {
namespace {

__global__ void probe() {}

}  // namespace

Device open_device(int index) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    int driver = 0;
    cudaDriverGetVersion(&driver);
    throw std::runtime_error(std::string("no usable GPU: ") +
                             (driver == 0 ? "there is no NVIDIA driver" : cudaGetErrorString(status)));
  }
  if (index >= count) {
    throw std::runtime_error("no GPU " + std::to_string(index) + ": this machine has " +
                             std::to_string(count));
  }
  check(cudaSetDevice(index), "cudaSetDevice");
  cudaFuncAttributes code{};
  const cudaError_t found = cudaFuncGetAttributes(&code, probe);
  if (found == cudaErrorNoKernelImageForDevice || found == cudaErrorInvalidDeviceFunction ||
      found == cudaErrorUnsupportedPtxVersion) {
    const std::string reason = cudaGetErrorString(cudaGetLastError());
    throw std::runtime_error("this build has no code for the " + Device{index}.name() + " (" + reason +
                             "); see the gpu_arch build option");
  }
  check(found, "cudaFuncGetAttributes");
  const bool capped = std::getenv("NNLADDER_NO_HOPPER") != nullptr;
  const auto attribute = [&](auto which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, index), "cudaDeviceGetAttribute");
    return value;
  };
  return {index, attribute(cudaDevAttrMultiProcessorCount),
          attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), attribute(cudaDevAttrMaxGridDimY),
          capped ? std::min(code.ptxVersion, 89) : code.ptxVersion};
}

std::string Device::name() const {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  return properties.name;
}

std::string gpu_obstacle(Precision precision, int device) {
  try {
    const bool on_tensor_cores = precision == Precision::kTf32 || precision == Precision::kBf16;
    if (open_device(device).architecture < 80 && on_tensor_cores) {
      return "TF32 and BF16 need an Ampere card or later";
    }
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace nnladder::cuda
