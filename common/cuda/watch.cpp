#include "common/cuda/watch.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>) && !defined(NNL_EMULATOR)
#include <nvtx3/nvToolsExt.h>
#else  // some distributions package it apart from the toolkit
#define nvtxRangePushA(name) static_cast<void>(name)
#define nvtxRangePop()
#endif

namespace nnladder::cuda {

Range::Range(const char* name) { nvtxRangePushA(name); }
Range::~Range() { nvtxRangePop(); }

const Watcher*& watcher() {
  static thread_local const Watcher* current = nullptr;
  return current;
}

}  // namespace nnladder::cuda
