// The driver's functions are looked up at run time: linking to it would stop the program where there is none.
#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

#include "common/cuda/runtime.hpp"

namespace nnladder::cuda {

template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), name);
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), name);
#endif
  if (function == nullptr) throw std::runtime_error(std::string("the CUDA driver lacks ") + name);
  return reinterpret_cast<Function*>(function);
}

}  // namespace nnladder::cuda
