#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>

#include "common/cuda/device.hpp"
#include "common/cuda/driver.hpp"
#include "common/cuda/played_card.hpp"
#include "common/cuda/target.cuh"
#include "common/error.hpp"

namespace nnladder::cuda {
namespace {

// The driver picks the code for a card, and tells the host only its PTX version. That is 90 with wgmma and
// without, so the rest is passed in this kernel's launch bound, which the host can read.
constexpr int kBoundWithClusters = 64;
constexpr int kBoundWithWgmma = 96;
__global__ void __launch_bounds__(NNL_HAS_WGMMA ? kBoundWithWgmma
                                                : (NNL_HAS_CLUSTERS ? kBoundWithClusters : 32)) probe() {}

void lower_to(int architecture, Device& device) {
  device.architecture = std::min(device.architecture, architecture);
  device.has_wgmma = device.has_clusters = false;
}

Device as_played(Device device) {
  if (std::getenv("NNLADDER_NO_HOPPER") != nullptr) lower_to(89, device);
  if (const std::optional<PlayedCard> played = played_card()) {
    lower_to(played->architecture, device);
    device.sm_count = std::min(device.sm_count, played->sm_count);
    device.shared_bytes = std::min(device.shared_bytes, played->shared_bytes);
  }
  return device;
}

// No attribute tells. Those without are the GTX 16 and MX series, and the T400 to T2000.
bool has_turings_tensor_cores(const std::string& name) {
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return std::ranges::none_of(
      std::array{"GTX 16", " MX", "T400", "T500", "T550", "T600", "T1000", "T1200", "T2000"}, has);
}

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
  const auto attribute = [&](auto which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, index), "cudaDeviceGetAttribute");
    return value;
  };
  const int capability =
      10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
  return as_played({.index = index,
                    .sm_count = attribute(cudaDevAttrMultiProcessorCount),
                    .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                    .most_grid_y = attribute(cudaDevAttrMaxGridDimY),
                    .fp32_lanes = capability <= 80 ? 64 : 128,
                    .architecture = code.ptxVersion,
                    .has_wgmma = code.maxThreadsPerBlock == kBoundWithWgmma,
                    .has_clusters = code.maxThreadsPerBlock == kBoundWithWgmma ||
                                    code.maxThreadsPerBlock == kBoundWithClusters,
                    .has_tensor_cores = capability != 75 || has_turings_tensor_cores(Device{index}.name()),
                    .has_watchdog = attribute(cudaDevAttrKernelExecTimeout) != 0});
}

std::string Device::name() const {
  // cudaGetDeviceProperties would take a millisecond, since it also asks the card for its clocks.
  CUdevice card = 0;
  std::array<char, 256> text{};
  if (driver_function<decltype(cuDeviceGet)>("cuDeviceGet")(&card, index) != CUDA_SUCCESS ||
      driver_function<decltype(cuDeviceGetName)>("cuDeviceGetName")(text.data(), text.size(), card) !=
          CUDA_SUCCESS)
    throw std::runtime_error("CUDA failed in cuDeviceGetName");
  const std::optional<PlayedCard> played = played_card();
  return text.data() + (played ? " playing " + std::string(played->name) : "");
}

std::string gpu_obstacle(Precision precision, int device) {
  try {
    const Device card = open_device(device);
    if (precision == Precision::kFp16)
      return card.architecture >= 75 ? "" : "FP16 needs a Turing card or later";
    return card.has_ampere() || !uses_tensor_cores(precision) ? ""
                                                              : "TF32 and BF16 need an Ampere card or later";
  } catch (const InputError&) {
    throw;  // a misspelt variable is no reason to go on without the GPU
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

bool lacks_tensor_cores(Precision precision, int device) {
  return uses_tensor_cores(precision) && !open_device(device).has_tensor_cores;
}

}  // namespace nnladder::cuda
