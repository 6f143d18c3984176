// v4.onchip, for small MLPs on Hopper
// Bottleneck: a step of the mlp preset is 0.07 µs of arithmetic. v4.graph spends the rest on the gaps between
//             four kernels and on fetching the same weights from L2 again.
// Remedy:     one launch an epoch. A cluster of 16 blocks keeps the weights in its registers, split by hidden
//             unit, and the blocks store what little they exchange straight into each other's shared memory.
// Benchmark:  epoch/mlp:128/v4.onchip
//
// In each step, every block (block.cuh):
//   1. computes its own units of the first hidden layer, for all rows (first_layer.cuh);
//  (2. with a second hidden layer: sends its partial sum for each unit to that unit's block, and finishes
//      its own;)
//   3. sends its partial sum for each logit to the block that owns the row (split_layer.cuh);
//   4. computes the loss of its own 8 rows, and sends their gradients to all blocks;
//   5. goes back to its own hidden units (with a second layer, sharing those gradients with all blocks too);
//   6. computes its own weights' gradients, and updates them (owned.cuh).
// Meanwhile TMA delivers the next step's samples, which are read once for all 16 blocks (fetch.cuh).
#include "v4_fused_streams/persistent/mlp_cluster/kernel.cuh"

namespace nnladder::v4::cluster {
namespace {

// A block owns one sample. Real values become T, each 16 as the even eight and then the odd eight, which
// is how InputGroup takes bytes apart.
template <class T>
__global__ void store_inputs_kernel(Samples samples, bool as_bytes, int row_bytes, std::uint8_t* inputs) {
  const std::size_t sample = blockIdx.x;
  std::uint8_t* row = inputs + sample * row_bytes;
  for (int i = threadIdx.x; i < samples.features; i += blockDim.x) {
    if (as_bytes) {
      row[i] = samples.bytes[sample * samples.features + i];
    } else {
      reinterpret_cast<T*>(row)[i / 16 * 16 + i % 2 * 8 + i % 16 / 2] =
          T(samples.feature<float>(blockIdx.x, i));
    }
  }
}

// A thread owns one sample of one run.
__global__ void divergence_kernel(const __grid_constant__ Runs runs, int samples, int batch_rows,
                                  StepNumber first_step, StepNumber* steps) {
  const int sample = cuda::thread_index();
  if (sample < samples && !isfinite(runs.of_cluster[blockIdx.y].scores[sample].loss))
    atomicMin(steps + blockIdx.y, first_step + sample / batch_rows);
}

Runs as_argument(std::span<const Run> runs) {
  Runs argument;
  std::ranges::copy(runs, argument.of_cluster);
  return argument;
}

Kernel kernel_for(const Plan& plan) {
  if (plan.is_common) return common_kernel(plan);
  return plan.fp16 ? fp16_kernel(plan) : bf16_kernel(plan);
}

cuda::Launch shape_of(const Plan& plan, std::size_t runs, cudaStream_t stream,
                      cuda::SharedMemoryOptIn& opt_in) {
  const unsigned blocks = kBlocks / plan.roles;
  return {.grid = dim3(blocks, runs),
          .block = kThreads,
          .stream = stream,
          .shared_bytes = static_cast<std::size_t>(plan.shared_bytes),
          .opt_in = &opt_in,
          .cluster = blocks};
}

}  // namespace

void store_inputs(const Plan& plan, const Samples& samples, int count, std::uint8_t* inputs,
                  cudaStream_t stream) {
  cuda::launch({"store_inputs"}, plan.fp16 ? store_inputs_kernel<Fp16> : store_inputs_kernel<Bf16>,
               {count, cuda::kBlock, stream}, samples, plan.bytes, plan.row_bytes, inputs);
}

void train(const Common& common, std::span<const Run> runs, cudaStream_t stream,
           cuda::SharedMemoryOptIn& opt_in) {
  const auto weights = [](const DenseLayer& layer) { return 1.0 * layer.depth * layer.pitch; };
  const Plan& plan = common.plan;
  // The first layer has no input gradient.
  const Work a_sample{"mlp_steps", 1.0 * plan.row_bytes,
                      4 * weights(plan.first) + 6 * (weights(plan.second) + weights(plan.last))};
  cuda::launch(a_sample.times(1.0 * common.rows * runs.size()), kernel_for(plan),
               shape_of(plan, runs.size(), stream, opt_in), common, as_argument(runs));
}

void find_divergence(const Common& common, std::span<const Run> runs, std::int64_t first_step,
                     StepNumber* steps, cudaStream_t stream) {
  cuda::launch({"find_divergence", 1.0 * common.rows * runs.size() * sizeof(Score)}, divergence_kernel,
               {dim3(common.rows / cuda::kBlock + 1, runs.size()), cuda::kBlock, stream}, as_argument(runs),
               common.rows, common.plan.rows, static_cast<StepNumber>(first_step), steps);
}

int clusters_at_once(const Plan& plan, cuda::SharedMemoryOptIn& opt_in) {
  return std::min(kMostRuns, cuda::clusters_at_once(kernel_for(plan), shape_of(plan, 1, nullptr, opt_in)));
}

}  // namespace nnladder::v4::cluster
