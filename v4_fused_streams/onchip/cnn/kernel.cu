// v4.onchip, for CNNs
// Bottleneck: in v4.graph each convolution is three launches, and each of those reads its input from L2 once
//             for every tap of the filter. A dense layer's three launches take longer to start than to run.
// Remedy:     one launch an epoch. A block takes a few images through all convolutions and pools in shared
//             memory, and back again (conv/). No im2col matrix is built: ldmatrix takes an address for each
//             row. What was a launch is now a phase, with at most a barrier before it.
// Benchmark:  epoch/cnn:256/v4.onchip
//
// In each step, every block:
//   1. takes its images forward through the convolutions (conv/forward.cuh);
//   2. does its share of the dense layers, the loss, and the dense layers backward (tail.cuh);
//   3. takes its images backward, and leaves its part of the filters' gradient (conv/passes.cuh);
//   4. with half its warps, adds up all blocks' parts for its share of the filters, and updates those;
//   5. with the others, updates its share of the dense layers (update.cuh), unless blocks without images
//      have done that during 3;
//   6. gathers its next images, while it waits for the others' updates.
#include "v4_fused_streams/onchip/cnn/kernel.cuh"

#include "common/cuda/gather.cuh"
#include "v4_fused_streams/onchip/cnn/tail.cuh"
#include "v4_fused_streams/onchip/cnn/update.cuh"
#include "v4_fused_streams/onchip/conv/passes.cuh"

namespace nnladder::v4::cnn {
namespace {

// By one warp, well before the gather: works out the shuffle, and has L2 get the samples. `first` is the
// batch's position among the launch's samples.
__device__ inline void choose_samples(const Steps& steps, int first, const Share& share) {
  const int image = lane_index();
  if (share.warp != kWarps / 2 - 1 || image >= min(share.count, steps.samples.rows - first - share.first))
    return;
  const Samples& data = steps.data;
  const std::size_t sample = kept().next_samples[image] = steps.samples.sample(first + share.first + image);
  if (data.bytes != nullptr) cuda::prefetch(data.bytes + sample * data.features, data.features);
  if (data.labels != nullptr) cuda::prefetch(data.labels + sample, 1);
}

// The gathering threads are dealt to the block's images. The warp that then waits for the grid takes the
// targets.
template <class T>
__device__ __forceinline__ void gather(const Task<T>& task, const Steps& steps, int first,
                                       const Share& share) {
  if (const int output = lane_index(); share.warp == kWaitingWarp && output < steps.data.outputs) {
#pragma unroll 2
    for (int image = 0; image < share.count; ++image)
      task.targets[(share.first + image) * steps.data.outputs + output] =
          steps.data.target(kept().next_samples[image], output);
  }
  const conv::Images& images = task.convs.plan.levels[0].input;
  const auto [image, thread] = task.threads_per_image.divide(threadIdx.x);
  if (image >= share.count) return;
  const cuda::RowGather<kAlignment, 3> own(steps.data, kept().next_samples[image], thread,
                                           task.threads_per_image.value());
  const auto keep = [&, start = images.at(image, 0, 0)](int i, const Pack<float, kAlignment>& values) {
    const auto [pixel, chunk] = images.chunks.divide(i / kAlignment);
    store(&conv::shared<T>(start + pixel * images.pixel_bytes + chunk * conv::kChunkBytes),
          values.template as<T>());
  };
  if (steps.samples.augmenter.is_on()) {
    own.template inputs<float>(task.sources, task.input_size, steps.samples.view(first + share.first + image),
                               keep);
  } else {
    own.template inputs<float>(task.sources, task.input_size, keep);
  }
}

// From the gradient by the last level's output to that by its convolution's. A thread owns eight channels of
// a window.
__device__ inline void unpool(const conv::Task& task, const Share& share) {
  const int l = task.plan.count - 1;
  const conv::Level& level = task.plan.levels[l];
  const int per_image = conv::area(level.windows) * level.gradients.chunks.value();
#pragma unroll 1
  for (int i = threadIdx.x; i < share.count * per_image; i += kThreads) {
    const int in_batch = (share.first * per_image + i) * conv::kChunkValues;
    const auto dz = load<4>(reinterpret_cast<const Word*>(task.gradient + in_batch));
    const auto argmax =
        level.pooled ? load<2>(reinterpret_cast<const Word*>(task.argmax[l] + in_batch)) : Pack<Word, 2>{};
    const auto [window, chunk] = level.gradients.chunks.divide(i);
    const int corner = (conv::window_table(level)[window].gradient + chunk) * conv::kChunkBytes;
#pragma unroll
    for (int place = 0; place < 4; ++place) {
      Pack<Word, 4> own;
#pragma unroll
      for (int j = 0; j < 4; ++j) own[j] = conv::share_of(place, dz[j], argmax[j / 2] >> j % 2 * 16);
      if (place == 0 || level.pooled) store(&conv::shared(corner + level.gradients.in_window(place)), own);
    }
  }
}

// By the block's upper half, which also ends the wait for the parts.
template <class T>
__device__ __forceinline__ void update_filters(const Task<T>& task, int rows, const StepSettings* settings,
                                               const GridBarrier& barrier) {
  const Parts parts = task.filter_parts.of_first(task.images.divide(rows - 1).quotient + 1);
  int share = blockIdx.x;
  const auto await_parts = [&] {
    if (share == blockIdx.x) barrier.catch_up();
    sync_upper_half();  // the parts are written, and nobody still reads the scratch
  };
#pragma unroll 1
  do {
    parts.finish<12>(share, thread_index() - kHalfThreads, task.filter_update.in_step(settings),
                     &conv::shared<Quad>(task.convs.plan.scratch), await_parts, [] { sync_upper_half(); });
  } while (parts.has_block(share += gridDim.x));
}

// One step's phases. Each works out the block's Share again, for the reason that Kept gives.
template <class Cores, class T = Cores::Value>
class Step {
 public:
  __device__ Step(const Task<T>& task, const Steps& steps)
      : task_(task), plan_(task.convs.plan), steps_(steps), barrier_(task.arrivals) {}

  __device__ __forceinline__ void run() const {
    forward();
    Tail<Cores>(task_, rows(), settings()).run(barrier_, steps_.scores + first(), [&] {
      choose_samples(steps_, first() + rows(), share());
    });
    backward();
    update();
    barrier_.arrive();  // all weights are updated
  }

 private:
  __device__ int first() const { return kept().step * steps_.batch_rows; }  // among the launch's samples
  __device__ int rows() const { return min(steps_.batch_rows, steps_.samples.rows - first()); }
  __device__ const StepSettings* settings() const { return steps_.settings + kept().step; }
  __device__ Share share() const { return {plan_, rows()}; }
  __device__ bool has_images() const { return static_cast<int>(blockIdx.x) * plan_.images < rows(); }
  __device__ int first_tile() const { return static_cast<int>(blockIdx.x) - task_.updates.first_block; }
  __device__ bool loads_early() const {
    return task_.updates.loads_early && first_tile() < task_.updates.tiles && has_images();
  }

  __device__ __forceinline__ void forward() const {
    // The tables depend on the number of images.
    if (has_images() && (kept().step == 0 || rows() < steps_.batch_rows)) {
      const Share own = share();
      conv::prepare_tables<T>(plan_, own);
      conv::prepare_forward(plan_, own);
      conv::prepare_backward(plan_, own);
    }
    gather(task_, steps_, first(), share());
    barrier_.wait();
    if (has_images()) conv::forward_pass<Cores>(task_.convs, share());
  }

  // Its barrier says that the dense layers' gradients are written, and their weights read. A block that needs
  // nothing from the others yet takes it in passing. Behind a shared layer, Tail has arrived at it already.
  __device__ __forceinline__ void backward() const {
    const bool needs_others = task_.teams.shares_first_layer || !has_images();
    if (!task_.teams.shares_first_layer)
      needs_others ? barrier_.arrive() : __syncthreads();  // nobody still reads the scratch
    const Share own = share();
    conv::clear(plan_.levels[plan_.count - 1].gradients, own);
    barrier_.wait_if(needs_others);
    if (!has_images()) return;
    unpool(task_.convs, own);
    barrier_.arrive_if(!needs_others);
    conv::backward_pass<Cores>(task_.convs, rows(), [&] {
      barrier_.wait_if(!needs_others);  // and the first level's gradients are complete
      if (loads_early() && thread_index() < kHalfThreads)
        UpdateTile<Cores>(task_, first_tile(), rows()).start_loading(0);
    });
    conv::finish_loading<typename Cores::Copy>();
  }

  __device__ __forceinline__ void update() const {
    const int rows = this->rows();
    const StepSettings* settings = this->settings();
    const Share own = share();
    const bool is_loaded = loads_early();
    barrier_.arrive();                    // all parts of the filters' gradient are written
    if (threadIdx.x == 0) ++kept().step;  // which all have read by now
    if (own.warp >= kWarps / 2) return update_filters(task_, rows, settings, barrier_);
#pragma unroll 1
    for (int tile = first_tile(); tile >= 0 && tile < task_.updates.tiles; tile += task_.updates.blocks)
      UpdateTile<Cores>(task_, tile, rows).run(is_loaded && tile == first_tile(), settings, own);
  }

  const Task<T>& task_;
  const conv::Plan& plan_;
  const Steps& steps_;
  GridBarrier barrier_;
};

template <class Cores, class T = Cores::Value>
__global__ void __launch_bounds__(kThreads, 1)
    train_kernel([[maybe_unused]] const __grid_constant__ Task<T> task,
                 [[maybe_unused]] const __grid_constant__ Steps steps) {
  if constexpr (Cores::kCompiled) {
    if (threadIdx.x == 0) kept().step = kept().arrivals = 0;
    choose_samples(steps, 0, Share(task.convs.plan, steps.batch_rows));
    __syncthreads();  // all that is kept is written
#pragma unroll 1
    while (kept().step < steps.count) Step<Cores>(task, steps).run();
  }
}

}  // namespace

template <class T>
void train(const Task<T>& task, const Steps& steps, cuda::Gpu& gpu) {
  Work per_sample{"cnn_steps", steps.data.features * (steps.data.bytes != nullptr ? 1.0 : sizeof(float))};
  const conv::Plan& plan = task.convs.plan;
  for (int l = 0; l < plan.count; ++l) {
    const conv::Level& level = plan.levels[l];
    per_sample.flops += (l == 0 ? 2 : 3) * level.flops();  // the first has no input gradient
  }
  for (int l = 0; l <= task.last; ++l)
    per_sample.flops += 6.0 * task.values[l].pitch * task.values[l + 1].pitch;

  auto* kernel = train_kernel<cuda::Ampere<T>>;
  if constexpr (kIsFp16<T>) {
    if (!gpu.device.has_ampere()) kernel = train_kernel<cuda::Turing>;
  }
  cuda::fill_async(task.arrivals, 0, sizeof *task.arrivals, gpu.stream);
  cuda::launch(per_sample.times(steps.samples.rows), kernel,
               cuda::Launch{.grid = gpu.device.sm_count,
                            .block = kThreads,
                            .stream = gpu.stream,
                            .shared_bytes = static_cast<std::size_t>(task.shared_bytes),
                            .opt_in = &gpu.shared_memory,
                            .cooperative = true},
               task, steps);
}

template void train(const Task<Bf16>&, const Steps&, cuda::Gpu&);
template void train(const Task<Fp16>&, const Steps&, cuda::Gpu&);

}  // namespace nnladder::v4::cnn
