// Comes before an answer that is compiled for the CPU emulator, and lets the tracer see what it does.
#pragma once

#include <cuda_runtime.h>

// This makes shared memory the program's only thread-local storage, by which the tracer knows it.
#undef __shared__
#define __shared__ static thread_local

// The tracer makes the copies, so that it sees each as one access of 16 bytes.
struct float4 {
  float x;
  float y;
  float z;
  float w;

  float4() = default;
  float4(float first, float second, float third, float fourth) : x(first), y(second), z(third), w(fourth) {}
  float4(const float4& other);
  float4& operator=(const float4& other);
};

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

template <class T>
T __ldg(const T* from) {
  return *from;
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, int distance) {
  const int lane = emulator::thread_in_block() % 32;
  return __shfl_sync(mask, value, lane + distance < 32 ? lane + distance : lane);
}

namespace checker {

void begin_kernel();
void end_kernel();
void traced_barrier();

template <class... Arguments>
cudaError_t traced_launch(const Arguments&... arguments) {
  begin_kernel();
  const cudaError_t status = cudaLaunchKernelEx(arguments...);
  end_kernel();
  return status;
}

}  // namespace checker

#define __syncthreads checker::traced_barrier
#define cudaLaunchKernelEx checker::traced_launch
