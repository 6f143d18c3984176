// The part of CUDA's host interface that nnladder uses. Device memory is the heap, and streams run their
// work at once, in the order in which it was enqueued.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorInvalidDeviceFunction,
  cudaErrorNoKernelImageForDevice,
  cudaErrorUnsupportedPtxVersion
};
enum {
  cudaStreamNonBlocking,
  cudaEventDefault,
  cudaEventDisableTiming,
  cudaDevAttrMaxThreadsPerMultiProcessor,
  cudaStreamCaptureModeThreadLocal,
  cudaMemcpyDefault
};

struct CUstream_st {};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
using cudaStream_t = CUstream_st*;
using cudaEvent_t = CUevent_st*;
using cudaGraph_t = CUgraph_st*;
using cudaGraphExec_t = CUgraph_st*;

struct cudaDeviceProp {
  const char* name;
  int multiProcessorCount;
  std::size_t sharedMemPerBlockOptin;
};

namespace emulator {

// Few SMs, so that small tests reach the tiles meant for large GEMMs.
inline constexpr int kSmCount = 4;
inline constexpr int kResidentThreads = 1536;
inline constexpr int kSharedBytes = 99 * 1024;
inline constexpr std::size_t kMemoryBytes = std::size_t{1} << 30U;
inline std::size_t free_bytes = kMemoryBytes;  // as reported
inline cudaGraph_t capturing = nullptr;

inline cudaError_t enqueue(const std::function<void()>& work) {
  capturing != nullptr ? capturing->work.push_back(work) : work();
  return cudaSuccess;
}

template <class T>
cudaError_t set(T* place, T value) {
  *place = value;
  return cudaSuccess;
}

template <class T>
cudaError_t destroy(T* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace emulator

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid configuration";
}

inline cudaError_t cudaDriverGetVersion(int* version) { return emulator::set(version, 1); }
inline cudaError_t cudaGetDeviceCount(int* count) { return emulator::set(count, 1); }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return emulator::set(device, 0); }
inline cudaError_t cudaDeviceGetAttribute(int* value, int, int) {
  return emulator::set(value, emulator::kResidentThreads);
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return emulator::set(properties, {"CPU emulator", emulator::kSmCount, emulator::kSharedBytes});
}

inline cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const bool fits = bytes <= emulator::kMemoryBytes && posix_memalign(memory, 256, bytes) == 0;
  return fits ? cudaSuccess : cudaErrorMemoryAllocation;
}
inline cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return cudaSuccess;
}
inline cudaError_t cudaMallocHost(void** memory, std::size_t bytes) { return cudaMalloc(memory, bytes); }
inline cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }
inline cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = emulator::kMemoryBytes;
  return emulator::set(free, emulator::free_bytes);
}
inline cudaError_t cudaMemset(void* memory, int value, std::size_t bytes) {
  return emulator::enqueue([=] { std::memset(memory, value, bytes); });
}
inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, int) {
  return emulator::enqueue([=] { std::memcpy(to, from, bytes); });
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  return emulator::set(stream, new CUstream_st);
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) { return emulator::destroy(stream); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, int) { return cudaSuccess; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int) {
  return emulator::set(event, new CUevent_st);
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return emulator::destroy(event); }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  return emulator::set(&event->time, std::chrono::steady_clock::now());
}
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return emulator::set(milliseconds,
                       std::chrono::duration<float, std::milli>(end->time - start->time).count());
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }

inline cudaError_t cudaStreamBeginCapture(cudaStream_t, int) {
  return emulator::set(&emulator::capturing, new CUgraph_st);
}
inline cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  *graph = emulator::capturing;
  return emulator::set(&emulator::capturing, cudaGraph_t{});
}
inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* copy, cudaGraph_t graph, int) {
  return emulator::set(copy, new CUgraph_st(*graph));
}
inline cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t) {
  for (const auto& work : graph->work) work();
  return cudaSuccess;
}
inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return emulator::destroy(graph); }
inline cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return emulator::destroy(graph); }
