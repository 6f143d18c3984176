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
    return {pointwise_forward_kernel<T, kForm>, pointwise_sums_kernel<T, kForm>,
            pointwise_backward_kernel<T, kForm>};
  }
  static PointwiseKernels of(Form form) {
    return form == Form::kPlain ? in<Form::kPlain>()
                                : (form == Form::kPooled ? in<Form::kPooled>() : in<Form::kGeneral>());
  }
};

template <class T>
Form form_of(const Group& group, const Link<T>& link) {
  if (group.pooled) return Form::kPooled;
  const bool follows_plain =
      !link.previous || (!link.previous->pooled && link.previous->activation == Activation::kLinear);
  return follows_plain && group.has_simple_activation() && !group.dropout.drops_any() ? Form::kPlain
                                                                                      : Form::kGeneral;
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
              group.gelu,
              group.dropout,
              terms,
              neighbours.addend,
              link.own.output,
              link.own.gradient,
              neighbours.skipped_gradient,
              neighbours.total_gradient,
              PixelGrid(ceil_div(group.layer.in.height, side()), ceil_div(group.layer.in.width, side())),
              ceil_div(group.out.pitch / kWidth, across_)} {}

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    const Pointwise<T> task = task_for(batch);
    cuda::launch(passes("pointwise_forward", batch, 1, task.addend != nullptr ? 2 : 1), kernels_.forward,
                 shape_of(task, kForwardBlocksPerSm, context), task);
  }

  void backward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    pass_back(task_for(batch), batch, context);
  }

 protected:
  Pointwise<T> task_for(const DeviceBatch<T>& batch) const {
    Pointwise<T> task = task_;
    task.input = link_.input(batch);
    task.settings = batch.settings;
    task.pixels = batch.rows * task.in.pixels();
    task.turns = form_ == Form::kPlain ? ceil_div(task.pixels, 4)
                                       : batch.rows * task.grid.height.value() * task.grid.width.value();
    return task;
  }

  int most_parts(int blocks_per_sm, const cuda::Device& device) const {
    return std::max(1, blocks_per_sm * device.sm_count / task_.slices);
  }

  cuda::Launch shape_of(const Pointwise<T>& task, int blocks_per_sm, const StreamContext& context) const {
    const int down = cuda::kBlock / across_;
    const int parts = std::min(ceil_div(task.turns, down), most_parts(blocks_per_sm, context.gpu->device));
    return context.launch(parts * task.slices, dim3(across_, down));
  }

  void pass_back(const Pointwise<T>& task, const DeviceBatch<T>& batch, const StreamContext& context) const {
    cuda::launch(passes("pointwise_backward", batch, 2, task.skipped_gradient != nullptr ? 3 : 1),
                 kernels_.backward, shape_of(task, kBackwardBlocksPerSm, context), task,
                 PassBack<T>(link_.previous.value(), task.in.pitch));
  }

  // For the profiler: a kernel that moves so many matrices of the input's size, and of the output's.
  Work passes(const char* name, const DeviceBatch<T>& batch, double inputs, double outputs) const {
    return {name, batch.rows * (inputs * task_.in.size() + outputs * task_.out.size()) * sizeof(T)};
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
    const std::size_t parts = this->most_parts(kBackwardBlocksPerSm, setup.gpu.device);
    sums_ = setup.gpu.memory.template zeros<GradientSums>(parts * channels());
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
  bool has_weights() const override { return !passes_back_; }

  void update(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    const Pointwise<T> task = this->task_for(batch);
    const cuda::Launch shape = this->shape_of(task, kBackwardBlocksPerSm, context);
    const int parts = static_cast<int>(shape.grid.x) / task.slices;
    cuda::launch(this->passes("norm_sums", batch, 1, task.skipped_gradient != nullptr ? 3 : 1),
                 this->kernels().sums, shape, task, sums_);
    cuda::launch(per_channel("norm_gradient", parts), norm_gradient_kernel<T>,
                 context.launch(channels(), kChannelThreads), sums_, parts, static_cast<float>(task.pixels),
                 terms_, parameters_, layer_.weights, batch.settings);
  }

 private:
  int channels() const { return layer_.in.pitch; }
  float* weights() const { return parameters_.master.parameters + layer_.weights; }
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
