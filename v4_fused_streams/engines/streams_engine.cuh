// v4.streams
// Bottleneck: in one stream nothing overlaps: the GPU idles during each copy, and a small weight
//             gradient has the whole card to itself.
// Remedy:     four streams, ordered by events. One copies the next batch from pinned memory during this
//             step; two take the weight gradients (Network::step); the main one carries the rest.
// Benchmark:  epoch/mlp-wide:2048/v4.streams
#pragma once

#include "v4_fused_streams/engines/fused_engine.cuh"

namespace nnladder::v4 {

template <class T>
class StreamsEngine : public FusedEngine<T> {
 public:
  StreamsEngine(const Job& job, const Kernels<T>& kernels)
      : FusedEngine<T>(job, kernels, Overlap{.side_streams = true}),
        slots_{Slot(job, this->memory_), Slot(job, this->memory_)} {}

 private:
  struct Slot {
    Slot(const Job& job, cuda::DeviceMemory& memory)
        : buffer(cuda::SampleSize::of(job), job.batch_rows(), cuda::HostMemory::kPinned, memory) {}

    cuda::BatchBuffer buffer;
    cuda::Event copied;
    cuda::Event gathered;
  };

  void bring(const Batch& batch) override {
    Slot& slot = slots_[turn_++ % slots_.size()];
    slot.copied.synchronize();         // the host may overwrite the pinned half
    slot.gathered.hold(copy_stream_);  // and the copy may overwrite the device half
    const Samples samples = slot.buffer.send(this->job().samples(), batch, copy_stream_);
    slot.copied.record(copy_stream_);
    slot.copied.hold(this->stream_);
    this->batch_->gather(samples, batch.as_copied(), this->stream_);
    slot.gathered.record(this->stream_);
  }

  cuda::Stream copy_stream_;
  std::array<Slot, 2> slots_;
  std::size_t turn_ = 0;
};

}  // namespace nnladder::v4
