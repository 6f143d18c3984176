// The runner: the order in which a list of ops is launched, and on which streams. It knows no op by name.
#pragma once

#include <algorithm>

#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/network/lowering.cuh"

namespace nnladder::v4 {

struct Overlap {
  bool side_streams = false;  // weight gradients run beside the rest of the backward pass
  bool pdl = false;           // see cuda::Launch::pdl
};

// It only enqueues. Whatever enters the GPU's main stream afterwards sees the result.
template <class T>
class Network {
 public:
  Network(const Setup<T>& setup, Ops<T> ops, const Overlap& overlap)
      : ops_(std::move(ops)),
        first_trained_(std::ranges::find_if(ops_, &Op<T>::has_weights) - ops_.begin()),
        side_streams_(overlap.side_streams ? kStreams - 1 : 0) {
    cuda::Gpu& gpu = setup.gpu;
    const std::size_t partials =
        setup.trains ? partials_size(setup.layout, setup.rows, gpu.device.sm_count) : 0;
    const auto context = [&](cudaStream_t stream, int index, bool pdl) {
      return StreamContext{&gpu, stream, index, pdl, gpu.memory.zeros<float>(partials), partials};
    };
    main_ = context(gpu.stream, 0, overlap.pdl && gpu.device.has_pdl());
    for (const cuda::Stream& stream : side_streams_)
      sides_.push_back(context(stream, 1 + sides_.size(), false));
  }

  // Before `infer`, whenever the weights may have changed.
  void refresh() const {
    for (const auto& op : ops_) op->refresh(main_.stream);
  }

  // Under PDL, an op may read the batch before it waits for the kernel ahead. That kernel may well be the one
  // that gathers the batch, so the first launch here waits in the ordinary way.
  void infer(const DeviceBatch<T>& batch) const {
    StreamContext context = main_;
    context.pdl = false;
    for (const auto& op : ops_) op->forward(batch, std::exchange(context, main_));
  }

  // Under PDL, the kernel just before this call must not be the one that gathers the batch.
  //
  // The backward pass is a chain, but nothing in it waits for a weight gradient, so those can branch off. An
  // update overwrites weights that the same op's backward pass reads, so it branches off after that.
  void step(const DeviceBatch<T>& batch) const {
    const cuda::Range range("step");
    for (const auto& op : ops_) op->forward(batch, main_);

    std::size_t branches = 0;
    for (std::size_t i = ops_.size() - 1; i > first_trained_; --i) {
      const Op<T>& op = *ops_[i];
      op.backward(batch, main_);
      if (!op.has_weights()) continue;
      const StreamContext& branch = sides_.empty() ? main_ : sides_[branches++ % sides_.size()];
      continue_on(branch, main_);
      op.update(batch, branch);
    }
    ops_[first_trained_]->update(batch, main_);
    // The next step reads every weight.
    for (std::size_t i = 0; i < std::min(branches, sides_.size()); ++i) continue_on(main_, sides_[i]);
  }

 private:
  void continue_on(const StreamContext& to, const StreamContext& from) const {
    if (to.stream == from.stream) return;
    handover_.record(from.stream);
    handover_.hold(to.stream);
  }

  Ops<T> ops_;
  std::size_t first_trained_;  // the backward pass ends here
  std::vector<cuda::Stream> side_streams_;
  StreamContext main_;
  std::vector<StreamContext> sides_;
  cuda::Event handover_;
};

}  // namespace nnladder::v4
