// The part of the driver's interface that the emulated code uses.
#pragma once

#include <cstdio>
#include <string_view>

#include "cuda_runtime_api.h"

using CUdevice = int;
enum CUresult { CUDA_SUCCESS };
enum { cudaEnableDefault };

inline CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return CUDA_SUCCESS;
}
inline CUresult cuDeviceGetName(char* name, int bytes, CUdevice) {
  static_cast<void>(std::snprintf(name, bytes, "%s", emulator::card.name));
  return CUDA_SUCCESS;
}

inline cudaError_t cudaGetDriverEntryPoint(std::string_view name, void** function, int) {
  if (name == "cuDeviceGet") *function = reinterpret_cast<void*>(cuDeviceGet);
  if (name == "cuDeviceGetName") *function = reinterpret_cast<void*>(cuDeviceGetName);
  return cudaSuccess;
}
