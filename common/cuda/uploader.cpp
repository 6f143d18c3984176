#include "common/cuda/uploader.hpp"

#include <algorithm>

#include "common/parallel.hpp"

namespace nnladder::cuda {

void Uploader::send(void* to, std::span<const std::byte> from) {
  constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;
  constexpr std::size_t kWorthPinning = 12 * kPieceBytes;  // which takes a millisecond or two
  if (!buffers_ && from.size() < kWorthPinning) return copy_async(to, from.data(), from.size(), stream_);
  if (!buffers_) buffers_ = allocate_pinned(copied_.size() * kPieceBytes);
  for (std::size_t done = 0; done < from.size(); done += kPieceBytes) {
    const std::size_t bytes = std::min(kPieceBytes, from.size() - done);
    const std::size_t turn = pieces_++ % copied_.size();
    std::byte* buffer = static_cast<std::byte*>(buffers_.get()) + turn * kPieceBytes;
    copied_.at(turn).synchronize();
    parallel_copy(buffer, from.data() + done, bytes, threads_);
    copy_async(static_cast<std::byte*>(to) + done, buffer, bytes, stream_);
    copied_.at(turn).record(stream_);
  }
}

}  // namespace nnladder::cuda
