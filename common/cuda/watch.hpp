// Every launch and copy passes through `enqueue`, where profilers can see it: Nsight by an NVTX range, and
// our own as a Watcher.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "common/train/profiler.hpp"

namespace nnladder::cuda {

// An NVTX range, for as long as it lives. Without a tool attached it costs a few nanoseconds.
class Range {
 public:
  explicit Range(const char* name);
  ~Range();
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
};

using Watcher = std::function<void(const Activity&, cudaStream_t, const std::function<void()>& submit)>;

// Of this thread; null unless it is being profiled.
const Watcher*& watcher();

// Calls `submit`, which puts the activity into the stream.
template <class Submit>
void enqueue(const Activity& activity, cudaStream_t stream, const Submit& submit) {
  const Range range(activity.work.name);
  watcher() != nullptr ? (*watcher())(activity, stream, submit) : submit();
}

}  // namespace nnladder::cuda
