// v4.onchip, for CNNs
// Bottleneck: in v4.graph each convolution is three launches, and each of those reads its input from L2 once
//             for every tap of the filter.
// Remedy:     a block takes a few images through all convolutions and pools in shared memory, and in a second
//             launch back again. No im2col matrix is built: ldmatrix takes an address for each row.
//             A third launch updates the weights (updates.cuh).
// Benchmark:  epoch/cnn:256/v4.onchip
#include "v4_fused_streams/onchip/conv/stack.cuh"

#include "v4_fused_streams/onchip/conv/forward.cuh"
#include "v4_fused_streams/onchip/conv/loads.cuh"
#include "v4_fused_streams/onchip/conv/updates.cuh"
#include "v4_fused_streams/onchip/conv/weight_gradient.cuh"

namespace nnladder::v4::conv {
namespace {

// Whatever does not depend on the kernel just before, so that under PDL it overlaps with that one. The batch
// is among it: Network says why that is safe.
template <class Cores, class Copy = typename Cores::Copy>
__device__ void prepare_forward(const Plan& plan, const Bits* inputs, const Share& share) {
  write_constants<typename Cores::Value>();
  for (int l = 1; l < plan.count; ++l) {
    if (plan.levels[l].input.border > 0) clear(plan.levels[l].input, share);
  }
  for (int l = 0; l < plan.count; ++l) build_chunk_table(plan.levels[l]);
  start_loading<Copy>(plan.levels[0].input, inputs, share);
}

// Likewise. At least the loss's kernel lies between the forward kernel and this one, so its outputs are
// there.
template <class Cores, class Copy = typename Cores::Copy>
__device__ void prepare_backward(const Task& task, const Bits* inputs, const Share& share) {
  const Plan& plan = task.plan;
  write_constants<typename Cores::Value>();
  if (!plan.overlaid) start_loading<Copy>(plan.levels[0].input, inputs, share);
  for (int l = 1; l < plan.count; ++l) {
    start_loading<Copy>(plan.levels[l].input, task.outputs[l - 1], share);
    start_loading_filters<Copy>(plan.levels[l], task.filters);
  }
  for (int l = 0; l < plan.count; ++l) {
    const Level& level = plan.levels[l];
    build_chunk_table(level);
    build_pixel_table(level, share);
    if (l > 0) build_reverse_table(level);
    // The border, and pixels that no pool window covers, get no gradient.
    if (l + 1 < plan.count && area(level.gradients.bordered) > 4 * area(level.windows))
      clear(level.gradients, share);
  }
}

template <class Cores, class Copy = typename Cores::Copy>
__global__ void __launch_bounds__(kThreads, 1)
    forward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bits* inputs,
                   [[maybe_unused]] int rows) {
  if constexpr (Cores::kCompiled) {
    const Plan& plan = task.plan;
    const Share share(plan, rows);
    prepare_forward<Cores>(plan, inputs, share);
    cuda::await_previous_kernel();
    for (int l = 0; l < plan.count; ++l) start_loading_filters<Copy>(plan.levels[l], task.filters);
    finish_loading<Copy>();
#pragma unroll 1
    for (int l = 0; l < plan.count; ++l) {
      __syncthreads();  // this level's input is complete
      run_with_panels<LevelForward, Cores>(Slice::of_warp(plan.levels[l].pitch, share.warp), task, l, share);
    }
  }
}

template <class Cores, class Copy = typename Cores::Copy>
__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bits* inputs,
                    [[maybe_unused]] int rows) {
  if constexpr (Cores::kCompiled) {
    const Plan& plan = task.plan;
    const Share share(plan, rows);
    float* partials = task.partials + blockIdx.x * plan.parameters;
    prepare_backward<Cores>(task, inputs, share);
    cuda::await_previous_kernel();
    start_loading<Copy>(plan.levels[plan.count - 1].gradients, task.gradient, share);
    finish_loading<Copy>();
#pragma unroll 1
    for (int l = plan.count - 1; l > 0; --l) {
      __syncthreads();  // this level's gradients are complete
      run_with_panels<LevelBackward, Cores>(Slice::of_warp(plan.levels[l - 1].pitch, share.warp), task, l,
                                            share);
      level_gradient<Cores>(plan.levels[l], share, partials);
    }
    if (plan.overlaid) {
      __syncthreads();  // nobody still reads the second level's gradients
      start_loading<Copy>(plan.levels[0].input, inputs, share);
      finish_loading<Copy>();
    }
    __syncthreads();  // the first level's gradients and input are complete
    first_level_gradient<Cores>(plan.levels[0], share, partials);
  }
}

template <class Cores, class T = typename Cores::Value>
class StackOp final : public Op<T> {
 public:
  StackOp(const Setup<T>& setup, std::span<const FusedLayer<T>> fused)
      : updates_(setup),
        task_{make_plan(setup.layout, setup.rows, setup.gpu.device.sm_count, setup.gpu.device.shared_bytes),
              setup.parameters.master.parameters,
              bits_of(setup.parameters.operands),
              {},
              {},
              nullptr,
              nullptr} {
    for (int l = 0; l < levels(); ++l) {
      task_.outputs[l] = reinterpret_cast<Bits*>(fused[l].output);
      task_.argmax[l] = fused[l].argmax;
      task_.gradient = bits_of(fused[l].gradient);
      const double flops = gemm_work("", fused[l].layer, 1, sizeof(T)).flops;
      forward_.bytes += 1.0 * sizeof(T) * (fused[l].out.size() + (l == 0 ? fused[l].layer.in.size() : 0));
      forward_.flops += flops;
      backward_.flops += (l == 0 ? 1 : 2) * flops;
    }
    backward_.bytes = forward_.bytes;
    task_.partials = setup.gpu.memory.template zeros<float>(
        setup.trains ? static_cast<std::size_t>(blocks(setup.rows)) * task_.plan.parameters : 0);
  }

  int levels() const { return task_.plan.count; }

  void forward(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    cuda::launch(forward_.times(batch.rows), forward_kernel<Cores>,
                 context.launch(blocks(batch.rows), kThreads, task_.plan.forward_bytes), task_,
                 bits_of(batch.inputs), batch.rows);
  }

  bool has_weights() const override { return true; }

  // Each block leaves its part of every level's weight gradient, and one more kernel adds those up.
  void update(const DeviceBatch<T>& batch, const StreamContext& context) const override {
    cuda::launch(backward_.times(batch.rows), backward_kernel<Cores>,
                 context.launch(blocks(batch.rows), kThreads, task_.plan.backward_bytes), task_,
                 bits_of(batch.inputs), batch.rows);
    updates_.launch(task_.partials, blocks(batch.rows), task_.plan.parameters, batch, context);
  }
  bool adopt_update(const Link<T>& link) override { return updates_.adopt(link); }

 private:
  static const Bits* bits_of(const T* values) { return reinterpret_cast<const Bits*>(values); }
  int blocks(int rows) const { return ceil_div(rows, task_.plan.images); }

  Updates<Cores> updates_;
  Task task_;
  Work forward_{"convs_forward"};  // of one image, for the profiler
  Work backward_{"convs_backward"};
};

template <class Cores, class T>
LeadingOp<T> stack_on(const Setup<T>& setup, std::span<const FusedLayer<T>> fused) {
  auto op = std::make_unique<StackOp<Cores>>(setup, fused);
  const std::size_t levels = op->levels();
  return {std::move(op), levels};
}

}  // namespace

template <class T>
LeadingOp<T> make_stack(const Setup<T>& setup, std::span<const FusedLayer<T>> fused) {
  if constexpr (kIsFp16<T>) {
    if (!setup.gpu.device.has_ampere()) return stack_on<cuda::Turing>(setup, fused);
  }
  return stack_on<cuda::Ampere<T>>(setup, fused);
}

template LeadingOp<Bf16> make_stack(const Setup<Bf16>&, std::span<const FusedLayer<Bf16>>);
template LeadingOp<Fp16> make_stack(const Setup<Fp16>&, std::span<const FusedLayer<Fp16>>);

}  // namespace nnladder::v4::conv
