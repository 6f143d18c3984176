#include "common/cuda/runtime.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "common/cuda/played_card.hpp"
#include "common/cuda/watch.hpp"
#include "common/error.hpp"
#include "common/portable.hpp"
#include "common/text.hpp"

namespace nnladder::cuda {
namespace {

// Empty if `block` is null.
std::span<std::byte> cleared(void* block, std::size_t bytes) {
  if (block == nullptr) return {};
  check(cudaMemset(block, 0, bytes), "cudaMemset");
  return {static_cast<std::byte*>(block), bytes};
}

}  // namespace

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that a caller who recovers does not meet it again
  throw std::runtime_error(fmt::format("CUDA failed in {}: {}", what, cudaGetErrorString(status)));
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  stream_.reset(stream);
}

void Stream::synchronize() const { check(cudaStreamSynchronize(*this), "cudaStreamSynchronize"); }

Event::Event(Kind kind) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, kind == kTimed ? cudaEventDefault : cudaEventDisableTiming),
        "cudaEventCreate");
  event_.reset(event);
}

void Event::record(cudaStream_t stream) const {
  check(cudaEventRecord(event_.get(), stream), "cudaEventRecord");
}

void Event::hold(cudaStream_t stream) const {
  check(cudaStreamWaitEvent(stream, event_.get(), 0), "cudaStreamWaitEvent");
}

void Event::synchronize() const { check(cudaEventSynchronize(event_.get()), "cudaEventSynchronize"); }

double Event::seconds_since(const Event& earlier) const {
  synchronize();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, earlier.event_.get(), event_.get()), "cudaEventElapsedTime");
  return milliseconds / 1e3;
}

Graph::Graph(cudaStream_t stream, const std::function<void()>& enqueue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();  // the capture has to end either way
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  if (failure) std::rethrow_exception(failure);
  check(ended, "cudaStreamEndCapture");

  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "cudaGraphInstantiate");
  graph_.reset(graph);
  check(cudaGraphUpload(graph, stream), "cudaGraphUpload");
}

void Graph::launch(cudaStream_t stream) const {
  const Range range("graph");
  check(cudaGraphLaunch(graph_.get(), stream), "cudaGraphLaunch");
}

PinnedMemory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), fmt::format("pinning {}", describe_bytes(bytes)).c_str());
  return PinnedMemory(memory);
}

BlockPool::BlockPool(int blocks) {
  auto* all = memory_.uninitialized<std::byte>(blocks * kBlockBytes);
  for (int i = 0; i < blocks && all != nullptr; ++i) free_.push_back(all + i * kBlockBytes);
}

std::shared_ptr<std::byte> BlockPool::lend() {
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) return nullptr;
  std::byte* block = free_.back();
  free_.pop_back();
  return {block, [this](std::byte* returned) {
            const std::scoped_lock again(mutex_);
            free_.push_back(returned);
          }};
}

void* DeviceMemory::allocate(std::size_t bytes) {
  const bool failed_before = needed_ > held_;
  needed_ += bytes;
  if (bytes == 0 || failed_before) return nullptr;
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "cudaMalloc");
  blocks_.emplace_back(block);
  held_ += bytes;
  return block;
}

void* DeviceMemory::allocate_zeros(std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;  // as cudaMalloc's
  if (bytes == 0) return nullptr;
  if (pool_ && !loan_) {
    loan_ = pool_->lend();
    if (loan_) zeros_ = cleared(loan_.get(), BlockPool::kBlockBytes);
  }
  const std::size_t rounded = round_up(bytes, kAlignment);
  if (rounded <= zeros_.size()) return std::exchange(zeros_, zeros_.subspan(rounded)).data();
  return cleared(allocate(bytes), bytes).data();
}

void DeviceMemory::confirm() const {
  check(cudaStreamSynchronize(nullptr), "clearing device memory");
  if (needed_ == held_) return;

  throw Error(fmt::format("out of GPU memory: this job needs {}, and {} is free; use a smaller ",
                          describe_bytes(needed_), describe_bytes(free_memory() + held_)) +
              setting("batch") + " or model");
}

void SharedMemoryOptIn::allow(const void* kernel) {
  if (std::ranges::find(allowed_, kernel) != allowed_.end()) return;
  cudaFuncAttributes code{};
  check(cudaFuncGetAttributes(&code, kernel), "cudaFuncGetAttributes");
  const int dynamic_bytes = most_bytes_ - static_cast<int>(code.sharedSizeBytes);
  if (code.maxDynamicSharedSizeBytes != dynamic_bytes) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, dynamic_bytes),
          "cudaFuncSetAttribute");
  }
  allowed_.push_back(kernel);
}

std::size_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return free;
}

int threads_per_sm() {
  int device = 0;
  int threads = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, device),
        "cudaDeviceGetAttribute");
  const std::optional<PlayedCard> played = played_card();
  return played ? std::min(threads, played->threads_per_sm) : threads;
}

void copy_async(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  enqueue({.work = {"copy", static_cast<double>(bytes)}, .is_copy = true}, stream,
          [&] { check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync"); });
}

void copy_inline(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  constexpr std::size_t kMostInline = std::size_t{64} << 10U;
  for (std::size_t done = 0; done < bytes; done += kMostInline) {
    copy_async(static_cast<std::byte*>(to) + done, static_cast<const std::byte*>(from) + done,
               std::min(kMostInline, bytes - done), stream);
  }
}

void fill_async(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  enqueue({.work = {"fill", static_cast<double>(bytes)}, .is_copy = true}, stream,
          [&] { check(cudaMemsetAsync(to, byte, bytes, stream), "cudaMemsetAsync"); });
}

void fetch(void* to, const void* from, std::size_t bytes, const Stream& stream) {
  // A copy to pageable memory would wait by itself, but inside the driver, holding up other host threads.
  stream.synchronize();
  copy_async(to, from, bytes, stream);
  stream.synchronize();
}

void copy_and_wait(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "cudaMemcpy");
  // From pageable memory, cudaMemcpy may return while the last piece is still on its way.
  check(cudaStreamSynchronize(nullptr), "cudaMemcpy");
}

}  // namespace nnladder::cuda
