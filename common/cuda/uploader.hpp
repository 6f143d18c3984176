// Large arrays from pageable memory to the card. The driver would stage them with one thread, at a third of
// the speed, and hold up other threads' calls meanwhile.
#pragma once

#include <array>
#include <span>

#include "common/cuda/runtime.hpp"

namespace nnladder::cuda {

// Several threads fill one pinned buffer while the other is copied.
class Uploader {
 public:
  Uploader(const Stream& stream, int threads) : stream_(stream), threads_(threads) {}
  ~Uploader() { cudaStreamSynchronize(stream_); }  // everything has then arrived
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  // `from` is free again on return; its bytes arrive in the stream's order.
  void send(void* to, std::span<const std::byte> from);

 private:
  const Stream& stream_;
  int threads_;
  PinnedMemory buffers_;
  std::array<Event, 2> copied_;
  std::size_t pieces_ = 0;
};

}  // namespace nnladder::cuda
