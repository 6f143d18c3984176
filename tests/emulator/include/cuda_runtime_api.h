// The part of CUDA's host interface that nnladder uses. Device memory is the heap, and streams run their
// work at once, in the order in which it was enqueued.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <vector>

#include "visibility.h"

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
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrMaxGridDimY,
  cudaDevAttrKernelExecTimeout,
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaFuncAttributeNonPortableClusterSizeAllowed,
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaStreamCaptureModeThreadLocal,
  cudaMemcpyDefault
};

struct CUstream_st {
  emulator::Writes unsettled;  // of the kernels that its next one would directly follow
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
  emulator::Writes unsettled;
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
};
struct cudaFuncAttributes {
  int ptxVersion;
  int numRegs;
  std::size_t sharedSizeBytes;
  int maxDynamicSharedSizeBytes;
  int maxThreadsPerBlock;
};

namespace emulator {

inline constexpr std::size_t kMemoryBytes = std::size_t{1} << 30U;

// What tests may change. The card is Ada, unless they do.
struct Card {
  int architecture = 89;  // with 90 it has PDL, though still no wgmma
  int sm_count = 4;       // few, so that small tests reach the tiles meant for large GEMMs
  int shared_bytes = 99 * 1024;
  int resident_threads = 1536;
  int most_grid_y = 65535;
  std::size_t free_bytes = kMemoryBytes;  // as reported
  bool claims_clusters = false;
  int clusters = 0;  // of 16 blocks, that it grants at once
  bool has_watchdog = false;
  const char* name = "CPU emulator";
};
inline constexpr Card kTuring{.architecture = 75, .shared_bytes = 64 * 1024, .resident_threads = 1024};
inline constexpr Card kWithClusters{.shared_bytes = 227 * 1024, .claims_clusters = true, .clusters = 2};
inline Card card;

inline std::map<const void*, int> shared_limits;  // of the kernels that have asked for more
inline int shared_limit_changes = 0;
inline int shared_limit_of(const void* kernel) {
  return shared_limits.contains(kernel) ? shared_limits[kernel] : 48 * 1024;
}

// An upload has a thread of its own, whose work must not pass for a kernel's.
inline std::mutex changing_memory;
inline thread_local cudaGraph_t capturing = nullptr;

// The exercises trace whatever ThreadSanitizer would watch, and know no thread-local memory.
[[gnu::no_sanitize("thread")]] inline cudaError_t enqueue(const std::function<void()>& work) {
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
inline cudaError_t cudaDeviceGetAttribute(int* value, int which, int) {
  if (which == cudaDevAttrMultiProcessorCount) return emulator::set(value, emulator::card.sm_count);
  if (which == cudaDevAttrMaxSharedMemoryPerBlockOptin)
    return emulator::set(value, emulator::card.shared_bytes);
  if (which == cudaDevAttrMaxGridDimY) return emulator::set(value, emulator::card.most_grid_y);
  if (which == cudaDevAttrKernelExecTimeout) return emulator::set(value, int{emulator::card.has_watchdog});
  if (which == cudaDevAttrComputeCapabilityMajor)
    return emulator::set(value, emulator::card.architecture / 10);
  if (which == cudaDevAttrComputeCapabilityMinor)
    return emulator::set(value, emulator::card.architecture % 10);
  return emulator::set(value, emulator::card.resident_threads);
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  return emulator::set(properties, {"CPU emulator"});
}

inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return emulator::set(attributes, {emulator::card.architecture, 1, 0, emulator::shared_limit_of(kernel),
                                    emulator::card.claims_clusters ? 64 : 32});
}
inline cudaError_t cudaFuncSetAttribute(const void* kernel, int, int bytes) {
  ++emulator::shared_limit_changes;
  return bytes <= emulator::card.shared_bytes ? emulator::set(&emulator::shared_limits[kernel], bytes)
                                              : cudaErrorInvalidConfiguration;
}

inline cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const bool fits = bytes <= emulator::kMemoryBytes && posix_memalign(memory, 256, bytes) == 0;
  const std::scoped_lock lock(emulator::changing_memory);
  if (fits) emulator::allocations[*memory] = bytes;
  return fits ? cudaSuccess : cudaErrorMemoryAllocation;
}
inline cudaError_t cudaFree(void* memory) {
  const std::scoped_lock lock(emulator::changing_memory);
  emulator::allocations.erase(memory);
  std::free(memory);
  return cudaSuccess;
}
inline cudaError_t cudaMallocHost(void** memory, std::size_t bytes) { return cudaMalloc(memory, bytes); }
inline cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }
inline cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = emulator::kMemoryBytes;
  return emulator::set(free, emulator::card.free_bytes);
}
inline cudaError_t cudaMemset(void* memory, int value, std::size_t bytes) {
  return emulator::enqueue([=] {
    const std::scoped_lock lock(emulator::changing_memory);
    std::memset(memory, value, bytes);
  });
}
inline cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  emulator::enqueue([=] { stream->unsettled.clear(); });
  return cudaMemset(memory, value, bytes);
}
inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, int) {
  return emulator::enqueue([=] {
    const std::scoped_lock lock(emulator::changing_memory);
    std::memcpy(to, from, bytes);
  });
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind,
                                   cudaStream_t stream) {
  emulator::enqueue([=] { stream->unsettled.clear(); });
  return cudaMemcpy(to, from, bytes, kind);
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int) {
  return emulator::set(stream, new CUstream_st);
}
inline cudaError_t cudaStreamDestroy(cudaStream_t stream) { return emulator::destroy(stream); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream != nullptr) stream->unsettled.clear();
  return cudaSuccess;
}
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int) {
  return emulator::enqueue(
      [=] { stream->unsettled.insert(event->unsettled.begin(), event->unsettled.end()); });
}
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int) {
  return emulator::set(event, new CUevent_st);
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return emulator::destroy(event); }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (stream != nullptr) emulator::enqueue([=] { event->unsettled = stream->unsettled; });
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
