// The convolutions of persistent/cnn/ as an op among v4.graph's: one launch forward, and two back. That
// serves prediction, and the jobs whose images or dense layers are too much for one launch.
#define NNL_FRESH_THREAD_INDEX  // see tiles/warp.cuh
#include "v4_fused_streams/network/conv_stack.cuh"

#include "v4_fused_streams/conv/resident/passes.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"

namespace nnladder::v4::conv {
namespace {

// Under PDL, whatever does not depend on the kernel just before overlaps with that one. The batch is among
// it: Network says why that is safe.
template <class Cores, class Copy = typename Cores::Copy>
__global__ void __launch_bounds__(kThreads, 1)
    forward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bits* inputs,
                   [[maybe_unused]] int rows) {
  if constexpr (Cores::kCompiled) {
    const Plan& plan = task.plan;
    const Share share(plan, rows);
    prepare_tables<typename Cores::Value>(plan, share);
    prepare_forward(plan, share);
    start_loading<Copy>(plan.levels[0].input, inputs, share);
    cuda::await_previous_kernel();
    forward_pass<Cores>(task, share);
  }
}

// At least the loss's kernel lies between the forward kernel and this one, so its outputs are there.
template <class Cores, class Copy = typename Cores::Copy>
__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bits* inputs,
                    [[maybe_unused]] int rows) {
  if constexpr (Cores::kCompiled) {
    const Plan& plan = task.plan;
    const Share share(plan, rows);
    prepare_tables<typename Cores::Value>(plan, share);
    if (!plan.overlaid) start_loading<Copy>(plan.levels[0].input, inputs, share);
    for (int l = 1; l < plan.count; ++l) {
      start_loading<Copy>(plan.levels[l].input, task.outputs[l - 1], share);
      start_loading_filters<Copy>(plan.levels[l], task.filters);
    }
    prepare_backward(plan, share);
    cuda::await_previous_kernel();
    start_loading<Copy>(plan.levels[plan.count - 1].gradients, task.gradient, share);
    finish_loading<Copy>();
    __syncthreads();  // the last level's gradients have arrived
    backward_pass<Cores, PlainStores>(task, rows, [&] {
      __syncthreads();  // the first level's gradients are complete, and nobody still reads the second's
      if (!plan.overlaid) return;
      start_loading<Copy>(plan.levels[0].input, inputs, share);
      finish_loading<Copy>();
      __syncthreads();  // its input has arrived
    });
  }
}

template <class Cores, class T = typename Cores::Value>
class StackOp final : public Op<T> {
 public:
  StackOp(const Setup<T>& setup, std::span<const FusedLayer<T>> fused)
      : parameters_(setup.parameters),
        task_(Task::of(
            make_plan(setup.layout, setup.rows, setup.gpu.device.sm_count, setup.gpu.device.shared_bytes),
            setup, fused)) {
    if (setup.trains)
      task_.partials = setup.gpu.memory.template zeros<float>(static_cast<std::size_t>(blocks(setup.rows)) *
                                                              task_.plan.parameters);
    for (int l = 0; l < levels(); ++l) {
      const double flops = gemm_work("", fused[l].layer, 1, sizeof(T)).flops;
      forward_.bytes += 1.0 * sizeof(T) * (fused[l].out.size() + (l == 0 ? fused[l].layer.in.size() : 0));
      forward_.flops += flops;
      backward_.flops += (l == 0 ? 1 : 2) * flops;
    }
    backward_.bytes = forward_.bytes;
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
    finish_update(task_.partials, blocks(batch.rows),
                  Update<T>::of_first(task_.plan.parameters, parameters_, batch.settings), context);
  }

 private:
  static const Bits* bits_of(const T* values) { return reinterpret_cast<const Bits*>(values); }
  int blocks(int rows) const { return ceil_div(rows, task_.plan.images); }

  Parameters<T> parameters_;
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
