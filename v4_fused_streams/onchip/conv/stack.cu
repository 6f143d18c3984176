// v4.onchip, for CNNs
// Bottleneck: in v4.graph each convolution is three launches, and each of those reads its patches from L2
//             once for every tap of the filter.
// Remedy:     a block takes a few images through all convolutions and pools in shared memory, and in a second
//             launch back again. A patch is never built: ldmatrix takes an address for each row.
// Benchmark:  epoch/cnn:256/v4.onchip
#include "v4_fused_streams/onchip/conv/stack.cuh"

#include "common/cuda/ptx/cp_async.cuh"
#include "v4_fused_streams/gemm/split_k.cuh"
#include "v4_fused_streams/onchip/conv/phases.cuh"

namespace nnladder::v4::conv {
namespace {

__device__ inline void write_constants() {
  if (4 * threadIdx.x < kOnes + kChunkBytes)
    shared(4 * threadIdx.x) = 4 * threadIdx.x < kOnes ? 0 : kPairOfOnes;
}

// From [sample][y][x][channel] in global memory, with the border.
__device__ inline void start_loading(const Images& images, const Bf16* batch, const Share& share) {
  const int chunks = images.chunks.value();
  if (images.border == 0) {
    const Bf16* own = batch + share.first * area(images.bordered) * chunks * 8;
    for (int i = threadIdx.x; i < share.count * area(images.bordered) * chunks; i += kThreads) {
      const auto [pixel, chunk] = images.chunks.divide(i);
      cuda::cp_async<false>(&shared(images.offset + pixel * images.pixel_bytes + chunk * kChunkBytes),
                            own + i * 8);
    }
    return;
  }
  for (int i = threadIdx.x; i < share.count * area(images.bordered) * chunks; i += kThreads) {
    const auto [pixel, chunk] = images.chunks.divide(i);
    const auto [image, y, x] = images.bordered.locate(pixel);
    const unsigned row = y - images.border;
    const unsigned column = x - images.border;
    const bool inside =
        row < static_cast<unsigned>(images.height) && column < static_cast<unsigned>(images.width);
    const Bf16* from =
        inside ? batch + ((((share.first + image) * images.height + row) * images.width + column) * chunks +
                          chunk) *
                             8
               : nullptr;
    cuda::cp_async<false>(&shared(images.offset + pixel * images.pixel_bytes + chunk * kChunkBytes), from);
  }
}

__device__ inline void start_loading_filters(const Level& level, const Bf16* weights) {
  for (int i = threadIdx.x; i < level.pitch * level.chunks; i += kThreads) {
    const auto [filter, chunk] = level.filter_chunks.divide(i);
    cuda::cp_async<false>(&shared(level.filters + filter * level.filter_bytes + chunk * kChunkBytes),
                          weights + level.weights + i * 8);
  }
}

__device__ inline void clear(const Images& images, const Share& share) {
  for (int i = threadIdx.x * kChunkBytes; i < share.count * images.image_bytes; i += kThreads * kChunkBytes) {
    store(&shared(images.offset + i), Pack<Word, 4>{});
  }
}

__global__ void __launch_bounds__(kThreads, 1)
    forward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bf16* inputs,
                   [[maybe_unused]] int rows) {
#ifdef NNL_TENSOR_CORES
  const Plan& plan = task.plan;
  const Share share(plan, rows);
  write_constants();
  for (int l = 1; l < plan.count; ++l) {
    if (plan.levels[l].input.border > 0) clear(plan.levels[l].input, share);
  }
  for (int l = 0; l < plan.count; ++l) build_chunk_table(plan.levels[l]);
  start_loading(plan.levels[0].input, inputs, share);  // gathered before the graph began
  cuda::await_previous_kernel();
  for (int l = 0; l < plan.count; ++l) start_loading_filters(plan.levels[l], task.parameters.operands);
  cuda::cp_async_commit();
  cuda::cp_async_wait<0>();
#pragma unroll 1
  for (int l = 0; l < plan.count; ++l) {
    __syncthreads();  // this level's input is complete
    with_panels(plan.levels[l].pitch, [&]<int kPanels>() { level_forward<kPanels>(task, l, share); });
  }
#endif
}

__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel([[maybe_unused]] const __grid_constant__ Task task, [[maybe_unused]] const Bf16* inputs,
                    [[maybe_unused]] int rows) {
#ifdef NNL_TENSOR_CORES
  const Plan& plan = task.plan;
  const Share share(plan, rows);
  float* partials = task.partials + blockIdx.x * plan.parameters;
  write_constants();
  // Only the last level's gradients come from the kernel just before, so all the rest overlaps with it.
  start_loading(plan.levels[0].input, inputs, share);
  for (int l = 1; l < plan.count; ++l) {
    start_loading(plan.levels[l].input, task.outputs[l - 1], share);
    start_loading_filters(plan.levels[l], task.parameters.operands);
  }

  for (int l = 0; l < plan.count; ++l) {
    const Level& level = plan.levels[l];
    build_chunk_table(level);
    build_pixel_table(level, share);
    if (l > 0) build_reverse_table(level);
    // The border, and pixels that no pool window covers, get no gradient.
    if (l + 1 < plan.count && area(level.slopes.bordered) > 4 * area(level.windows))
      clear(level.slopes, share);
  }
  cuda::await_previous_kernel();
  start_loading(plan.levels[plan.count - 1].slopes, task.gradient, share);
  cuda::cp_async_commit();
  cuda::cp_async_wait<0>();
#pragma unroll 1
  for (int l = plan.count - 1; l > 0; --l) {
    __syncthreads();  // this level's gradients are complete
    with_panels(plan.levels[l - 1].pitch, [&]<int kPanels>() { level_backward<kPanels>(task, l, share); });
    level_gradient(plan.levels[l], share, partials);
  }
  __syncthreads();  // and the first level's
  first_level_gradient(plan.levels[0], share, partials);
#endif
}

}  // namespace

Stack::Stack(const Layout& layout, std::span<const FusedLayer<Bf16>> units,
             const Parameters<Bf16>& parameters, int rows, const cuda::Device& device,
             cuda::DeviceMemory& memory)
    : task_{make_plan(layout, rows, device.sm_count, device.shared_bytes),
            parameters,
            {},
            {},
            nullptr,
            nullptr} {
  for (int l = 0; l < task_.plan.count; ++l) {
    task_.outputs[l] = units[l].output;
    task_.argmax[l] = units[l].argmax;
    task_.gradient = units[l].gradient;
    const Work gemm = gemm_work("", units[l].layer, 1, sizeof(Bf16));
    const double bytes = 1.0 * sizeof(Bf16) * (units[l].out.size() + (l == 0 ? units[l].layer.in.size() : 0));
    forward_ = {forward_.name, forward_.bytes + bytes, forward_.flops + gemm.flops};
    backward_ = {backward_.name, forward_.bytes, backward_.flops + (l == 0 ? 1 : 2) * gemm.flops};
  }
  task_.partials = memory.zeros<float>(static_cast<std::size_t>(ceil_div(rows, task_.plan.images)) *
                                       task_.plan.parameters);
}

void Stack::forward(const Bf16* inputs, int rows, const StreamContext& context) const {
  cuda::launch(forward_.times(rows), forward_kernel,
               context.launch(ceil_div(rows, task_.plan.images), kThreads, task_.plan.forward_bytes), task_,
               inputs, rows);
}

void Stack::backward(const Bf16* inputs, int rows, const StreamContext& context) const {
  const int blocks = ceil_div(rows, task_.plan.images);
  cuda::launch(backward_.times(rows), backward_kernel,
               context.launch(blocks, kThreads, task_.plan.backward_bytes), task_, inputs, rows);
}

void Stack::update(int rows, const StepRates<float>* rates, const StreamContext& context) const {
  Update<Bf16> all_levels(task_.parameters, PackedLayer(), rates);
  all_levels.count = task_.plan.parameters;
  finish_update(task_.partials, ceil_div(rows, task_.plan.images), all_levels, context);
}

}  // namespace nnladder::v4::conv
