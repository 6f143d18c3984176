#include "v4_fused_streams/network/pointwise_ops.cuh"

#include <bit>

#include "v4_fused_streams/layers/pointwise.cuh"

namespace nnladder::v4 {
namespace {

template <class T>
struct PointwiseKernels {
  void (*forward)(Pointwise<T>);
  void (*sums)(Pointwise<T>, GradientSums*);
  void (*backward)(Pointwise<T>, PassBack<T>);

  template <Form kForm>
  static PointwiseKernels in() {
    constexpr Form kOfSums = kForm == Form::kPooled ? Form::kPlain : kForm;  // which read only the winners
    return {pointwise_forward_kernel<T, kForm>, pointwise_sums_kernel<T, kOfSums>,
            pointwise_backward_kernel<T, kForm>};
  }
  static PointwiseKernels of(Form form) {
    return std::array{in<Form::kPlain>(), in<Form::kPooled>(), in<Form::kGated>(), in<Form::kGeneral>()}.at(
        static_cast<int>(form));
  }
};

template <class T>
Form form_of(const Group& group, const Link<T>& link) {
  if (group.pooled) return Form::kPooled;
  const bool follows_activation = link.previous && link.previous->activation != Activation::kLinear;
  if (follows_activation || !is_relu_or_linear(group.activation) || group.dropout.drops_any())
    return Form::kGeneral;
  return group.gate != Gate::kNone ? Form::kGated : Form::kPlain;
}

// A group without batch norm.
template <class T>
class PointwiseOp : public Op<T> {
 public:
  PointwiseOp(const Group& group, const Link<T>& link, const Neighbours<T>& neighbours,
              const NormTerms* terms = nullptr)
      : link_(link),
        form_(form_of(group, link)),
        kernels_(PointwiseKernels<T>::of(form_)),
        across_(std::min<int>(cuda::kWarp, std::bit_ceil<unsigned>(group.out.pitch / kWidth))),
        task_{group.layer.in,
              group.out,
              group.activation,
              Curve::of(group.gate, group.activation),
              group.dropout,
              terms,
              neighbours.addend,
              link.own.output,
              link.own.gradient,
              neighbours.skipped_gradient,
              neighbours.total_gradient,
              PixelGrid(ceil_div(group.layer.in.height, side()), ceil_div(group.layer.in.width, side())),
              ceil_div(group.out.pitch / kWidth, across_),
              group.pooled ? link.previous.value().winners.values : nullptr} {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    const bool has_winners =
        context.handover != nullptr && std::exchange(context.handover->has_winners, false);
    const Pointwise<T> task = has_winners ? task_of_winners(batch) : task_for(batch);
    const int outputs =
        1 + static_cast<int>(task.addend != nullptr) + static_cast<int>(task.winners != nullptr);
    cuda::launch(passes("pointwise_forward", batch, has_winners ? 0 : 1, outputs),
                 has_winners ? pointwise_forward_kernel<T, Form::kPlain> : kernels_.forward,
                 shape_of(task, cuda::kBlock, kForwardBlocksPerSm * context.gpu->device.sm_count, context),
                 task);
  }

  void backward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    pass_back(task_for(batch), batch, context);
  }
  double bytes_moved_back(const DeviceBatch<T>& batch, const Handover& /*handover*/) const override {
    return work_back(batch, adds_skipped()).bytes;
  }

 protected:
  Pointwise<T> task_for(const DeviceBatch<T>& batch) const {
    Pointwise<T> task = task_;
    task.input = link_.input(batch);
    task.settings = batch.settings;
    task.pixels = batch.rows * task.in.pixels();
    task.turns = form_ == Form::kPlain || form_ == Form::kGated
                     ? ceil_div(task.pixels, 4)
                     : batch.rows * task.grid.height.value() * task.grid.width.value();
    return task;
  }

  cuda::Launch shape_of(const Pointwise<T>& task, int threads, int most_blocks,
                        const StreamContext& context) const {
    const int down = threads / across_;
    const int parts = std::clamp(most_blocks / task.slices, 1, ceil_div(task.turns, down));
    return context.launch(parts * task.slices, dim3(across_, down));
  }
  cuda::Launch backward_shape(const Pointwise<T>& task, const StreamContext& context) const {
    const int left = context.handover->beside.sms;
    return shape_of(task, kBackwardThreads, left > 0 ? left : context.gpu->device.sm_count, context);
  }

  void pass_back(const Pointwise<T>& task, const DeviceBatch<T>& batch, const StreamContext& context) const {
    cuda::launch(work_back(batch, task.skipped_gradient != nullptr), kernels_.backward,
                 backward_shape(task, context), task, PassBack<T>(link_.previous.value(), task.in.pitch));
  }

  // For the profiler: a kernel that moves so many matrices of the input's size, and of the output's.
  Work passes(const char* name, const DeviceBatch<T>& batch, double inputs, double outputs) const {
    return {name, batch.rows * (inputs * task_.in.size() + outputs * task_.out.size()) * sizeof(T)};
  }

  Work work_back(const DeviceBatch<T>& batch, bool adds_skipped) const {
    const bool unpools = link_.previous && link_.previous->pooled;
    const double written = unpools ? 4 + 1.0 / sizeof(T) : 1;  // with the argmax that it reads
    return passes("pointwise_backward", batch, 1 + written, adds_skipped ? 3 : 1);
  }
  bool adds_skipped() const { return task_.skipped_gradient != nullptr; }

  // On the winners of its pool, a group is a plain one.
  Pointwise<T> task_of_winners(const DeviceBatch<T>& batch) const {
    Pointwise<T> task = task_for(batch);
    if (form_ != Form::kPooled) return task;
    task.in = task.out;
    task.input = task.winners;
    task.pixels = batch.rows * task.out.pixels();
    task.turns = ceil_div(task.pixels, 4);
    return task;
  }

  const Link<T>& link() const { return link_; }
  const PointwiseKernels<T>& kernels() const { return kernels_; }

 private:
  static constexpr int kWidth = 16 / sizeof(T);

  int side() const { return form_ == Form::kPooled ? 2 : 1; }

  Link<T> link_;
  Form form_;
  PointwiseKernels<T> kernels_;
  int across_;  // a block's threads along the channels
  Pointwise<T> task_;
};

template <class T>
class DropoutOp final : public PointwiseOp<T> {
 public:
  using PointwiseOp<T>::PointwiseOp;
  void backward(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const override {}
  double bytes_moved_back(const DeviceBatch<T>& /*batch*/, const Handover& /*handover*/) const override {
    return 0;
  }
};

template <class T>
class NormOp final : public PointwiseOp<T> {
 public:
  NormOp(const Setup<T>& setup, const Group& group, const Link<T>& link, const Neighbours<T>& neighbours,
         NormTerms* terms)
      : PointwiseOp<T>(group, link, neighbours, terms),
        parameters_(setup.parameters),
        layer_(group.layer),
        terms_(terms),
        passes_back_(neighbours.passes_back),
        is_measured_(link.previous && link.previous->moments.parts != nullptr) {
    if (!setup.trains) return;
    moments_ = is_measured_ ? link.previous->moments : moment_parts(setup, layer_.in);
    const std::size_t parts =
        std::size_t{kMostSumPartsPerSm} * ceil_div(setup.gpu.device.sm_count, ceil_div(channels(), 64));
    sums_ = setup.gpu.memory.template zeros<GradientSums>(parts * channels());
    if (!link.previous || !is_relu_or_linear(group.activation) || group.dropout.drops_any()) return;
    *neighbours.offer = {group.pooled ? link.previous->winners.values : link.previous->output,
                         terms,
                         Curve::of(group.gate, group.activation),
                         sums_,
                         static_cast<int>(parts),
                         neighbours.skipped_gradient,
                         neighbours.total_gradient};
  }

  void refresh(cudaStream_t stream) const override {
    cuda::launch(per_channel("norm_running", 1), norm_running_kernel<float>,
                 cuda::one_thread_each(channels(), stream),
                 NormParameters<const float>(weights(), channels()), channels(), terms_);
  }

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    if (batch.logits == nullptr) {
      const int pixels = batch.rows * layer_.in.pixels();
      if (!is_measured_) measure(this->link().input(batch), pixels, channels(), moments_, context);
      cuda::launch(per_channel("norm_statistics", 1), norm_statistics_kernel<float>,
                   context.launch(channels(), kChannelThreads), moments_,
                   NormParameters<float>(weights(), channels()), static_cast<float>(pixels), terms_);
    }
    PointwiseOp<T>::forward(batch, context);
  }

  // The weights' gradients are the very sums that the way back needs, so that updates them too.
  void backward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    update(batch, context);
    Pointwise<T> task = this->task_for(batch);
    if (std::exchange(task.skipped_gradient, nullptr) != nullptr) task.output_gradient = task.total_gradient;
    this->pass_back(task, batch, context);
  }
  double bytes_moved_back(const DeviceBatch<T>& batch, const Handover& handover) const override {
    return this->work_back(batch, false).bytes + (handover.sum_parts > 0 ? 0 : work_of_sums(batch).bytes);
  }
  bool has_weights() const override { return !passes_back_; }

  void update(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    const Pointwise<T> task = this->task_of_winners(batch);
    int parts = std::exchange(context.handover->sum_parts, 0);
    if (parts == 0) {
      const cuda::Launch shape = this->backward_shape(task, context);
      parts = static_cast<int>(shape.grid.x) / task.slices;
      cuda::launch(work_of_sums(batch), this->kernels().sums, shape, task, sums_);
    }
    cuda::launch(per_channel("norm_gradient", parts), norm_gradient_kernel<T>,
                 context.launch(channels(), kChannelThreads), sums_, parts,
                 static_cast<float>(batch.rows * layer_.in.pixels()), terms_, parameters_, layer_.weights,
                 batch.settings);
  }

 private:
  int channels() const { return layer_.in.pitch; }
  float* weights() const { return parameters_.master.parameters + layer_.weights; }
  Work work_of_sums(const DeviceBatch<T>& batch) const {
    return this->passes("norm_sums", batch, 0, this->adds_skipped() ? 4 : 2);
  }
  Work per_channel(const char* name, int parts) const {
    return {name, 1.0 * channels() * (sizeof(NormTerms) + parts * sizeof(GradientSums))};
  }

  Parameters<T> parameters_;
  PackedLayer layer_;
  NormTerms* terms_;
  bool passes_back_;
  bool is_measured_;  // by the GEMM before it
  MomentParts moments_{};
  GradientSums* sums_ = nullptr;
};

template <class T>
class FoldOp final : public Op<T> {
 public:
  FoldOp(const Setup<T>& setup, const Parameters<T>& folded)
      : layers_(setup.layout.layers()), trained_(setup.parameters.master.parameters), folded_(folded) {}

  void refresh(cudaStream_t stream) const override {
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      const PackedLayer& layer = layers_[l];
      if (layer.depth == 0) continue;
      const float* norm = layer.has_biases ? nullptr : trained_ + layers_[l + 1].weights;
      cuda::launch({"fold", 1.0 * layer.parameter_count() * (sizeof(float) + sizeof(T))}, fold_kernel<T>,
                   {layer.out.pitch, cuda::kBlock, stream}, trained_ + layer.weights, norm, layer.depth,
                   folded_.master.parameters + layer.biases(), folded_.operands + layer.weights);
    }
  }
  void forward(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const override {}

 private:
  std::vector<PackedLayer> layers_;
  const float* trained_;
  Parameters<T> folded_;
};

}  // namespace

template <class T>
std::unique_ptr<Op<T>> pointwise_op(const Setup<T>& setup, const Group& group, const Link<T>& link,
                                    const Neighbours<T>& neighbours) {
  if (!group.normalizes()) return std::make_unique<PointwiseOp<T>>(group, link, neighbours);
  return std::make_unique<NormOp<T>>(setup, group, link, neighbours,
                                     setup.gpu.memory.template zeros<NormTerms>(group.out.pitch));
}

template <class T>
std::unique_ptr<Op<T>> dropout_op(const DropoutMask& mask, const FusedLayer<T>& fused) {
  const Group alone{.layer = {.kind = LayerKind::kDropout, .in = fused.out, .out = fused.out},
                    .out = fused.out,
                    .dropout = mask};
  return std::make_unique<DropoutOp<T>>(alone, Link<T>{fused, fused}, Neighbours<T>());
}

template <class T>
std::unique_ptr<Op<T>> fold_op(const Setup<T>& setup, const Parameters<T>& folded) {
  return std::make_unique<FoldOp<T>>(setup, folded);
}

template <class T>
MomentParts moment_parts(const Setup<T>& setup, const Extent& extent) {
  const std::size_t parts = ceil_div(setup.rows * extent.pixels(), kFewestRowsOfPart);
  cuda::DeviceMemory& memory = setup.gpu.memory;
  return {memory.uninitialized<Moments>(parts * extent.pitch), memory.zeros<int>(1)};
}

#define NNL_INSTANTIATE_POINTWISE_OPS(T)                                                      \
  template std::unique_ptr<Op<T>> pointwise_op(const Setup<T>&, const Group&, const Link<T>&, \
                                               const Neighbours<T>&);                         \
  template std::unique_ptr<Op<T>> dropout_op(const DropoutMask&, const FusedLayer<T>&);       \
  template std::unique_ptr<Op<T>> fold_op(const Setup<T>&, const Parameters<T>&);             \
  template MomentParts moment_parts(const Setup<T>&, const Extent&)

NNL_INSTANTIATE_POINTWISE_OPS(float);
NNL_INSTANTIATE_POINTWISE_OPS(Bf16);
NNL_INSTANTIATE_POINTWISE_OPS(Fp16);

}  // namespace nnladder::v4
