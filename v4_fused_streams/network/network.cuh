// The runner: the order in which a list of ops is launched, and on which streams. It knows no op by name.
#pragma once

#include <algorithm>

#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/network/lowering.cuh"

namespace nnladder::v4 {

struct Overlap {
  bool side_streams = false;  // weight gradients run beside the rest of the backward pass
  bool pdl = false;           // see cuda::Launch::pdl
  bool hands_over = true;     // see Handover
  bool shares_sms = true;     // see Beside
};

// It only enqueues. Whatever enters the GPU's main stream afterwards sees the result.
template <class T>
class Network {
 public:
  Network(const Setup<T>& setup, Ops<T> ops, const Overlap& overlap)
      : ops_(std::move(ops)),
        overlap_(overlap),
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
    Handover handover{overlap_.hands_over};
    StreamContext main = main_;
    main.handover = &handover;
    for (const auto& op : ops_) op->forward(batch, main);

    std::size_t branches = 0;
    for (std::size_t i = ops_.size() - 1; i > first_trained_; --i) {
      const Op<T>& op = *ops_[i];
      op.backward(batch, main);
      // Under PDL, the next kernel would wait on the very SMs that were left for a weight gradient.
      main.pdl = std::exchange(handover.beside, {}).sms == 0 && main_.pdl;
      if (!op.has_weights()) continue;
      StreamContext branch = sides_.empty() ? main_ : sides_[branches++ % sides_.size()];
      branch.handover = &handover;
      if (overlap_.side_streams && overlap_.shares_sms && i - 1 > first_trained_)
        handover.beside.bytes = ops_[i - 1]->bytes_moved_back(batch, handover);
      continue_on(branch, main_);
      op.update(batch, branch);
    }
    handover.beside = {};
    ops_[first_trained_]->update(batch, main);
    // The next step reads every weight.
    for (std::size_t i = 0; i < std::min(branches, sides_.size()); ++i) continue_on(main_, sides_[i]);
    for (const auto& op : ops_) op->end_step(batch, main_);
  }

 private:
  void continue_on(const StreamContext& to, const StreamContext& from) const {
    if (to.stream == from.stream) return;
    event_.record(from.stream);
    event_.hold(to.stream);
  }

  Ops<T> ops_;
  Overlap overlap_;
  std::size_t first_trained_;  // the backward pass ends here
  std::vector<cuda::Stream> side_streams_;
  StreamContext main_;
  std::vector<StreamContext> sides_;
  cuda::Event event_;
};

}  // namespace nnladder::v4
