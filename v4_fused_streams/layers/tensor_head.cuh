// head.cuh for a large batch, on the tensor cores. The operands come straight from L2, since each is used
// once.
#pragma once

#include "common/cuda/tensor_cores.cuh"
#include "v4_fused_streams/layers/head.cuh"

namespace nnladder::v4 {

constexpr int kHeadSide = 16;  // a block's rows, its warps, and the most outputs

// The warps share out the inputs in runs of 32. Lane (g, t) has inputs 8t to 8t + 7 of a run, in rows g and g
// + 8. That is not the order in which mma.sync counts them, but it is the same in both operands.
template <class Cores>
class TensorHead {
  using T = Cores::Value;
  using Words = Pack<std::uint32_t, 4>;
  static constexpr int kRun = 32;

 public:
  using Square = float[kHeadSide][kHeadSide];  // [row][output]

  __device__ TensorHead(const Head<T>& head, int rows) : head_(head), rows_(rows) {}

  __device__ void forward(Square& partial_logits) const {
    float sums[2][4] = {};
#pragma unroll 4
    for (int run = warp() * kRun; run < head_.depth; run += kHeadSide * kRun) {
      const Words x[2] = {read(head_.input, row(0), rows_, run), read(head_.input, row(1), rows_, run)};
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const Words w = read(head_.weights, g() + 8 * side, head_.outputs, run);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          const std::uint32_t a[4] = {x[0][i], x[1][i], x[0][i + 1], x[1][i + 1]};
          Cores::Mma::add(sums[side], a, w[i], w[i + 1]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i)
      partial_logits[g() + i / 2 % 2 * 8][i / 4 * 8 + 2 * t() + i % 2] = sums[i / 4][i % 4];
  }

  __device__ void backward(const Square& gradients, const PassBack<T>& previous) const {
    std::uint32_t dy[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      dy[i] = cuda::same_bits<std::uint32_t>(
          load<2>(&gradients[g() + i % 2 * 8][i / 2 * 8 + 2 * t()]).template as<T>());
#pragma unroll 1
    for (int run = warp() * kRun; run < head_.depth; run += kHeadSide * kRun) {
      const Words w[2] = {read(head_.weights, g(), head_.outputs, run),
                          read(head_.weights, g() + 8, head_.outputs, run)};
      const int first = run + 8 * t();
      const Words y[2] = {read(head_.input, row(0), rows_, run), read(head_.input, row(1), rows_, run)};
      float dx[4][4] = {};
#pragma unroll
      for (int i = 0; i < 4; ++i)
        Cores::Mma::add(dx[i], dy, cuda::movmatrix(w[0][i]), cuda::movmatrix(w[1][i]));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Quad quads[2];
#pragma unroll
        for (int j = 0; j < 8; ++j) quads[j / 4][j % 4] = dx[j / 2][2 * half + j % 2];
        if (row(half) < rows_ && first < head_.depth) pass_back(previous, row(half), first, y[half], quads);
      }
    }
  }

  __device__ static int warp() { return static_cast<int>(threadIdx.x / cuda::kWarp); }

 private:
  __device__ static int g() { return cuda::lane_index() / 4; }
  __device__ static int t() { return cuda::lane_index() % 4; }
  __device__ static int row(int half) { return static_cast<int>(blockIdx.x) * kHeadSide + g() + 8 * half; }

  // Each access touches eight lines, and L1 takes a line a cycle. So without a pool, all eight values go at
  // once.
  __device__ void pass_back(const PassBack<T>& previous, int row, int first, const Words& y,
                            const Quad (&quads)[2]) const {
    if (previous.argmax != nullptr) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        previous.store(row, first + 4 * i, previous.fetch(row, first + 4 * i), {quads[i]});
      return;
    }
    Pack<Pack<T, 4>, 2> dz;
#pragma unroll
    for (int i = 0; i < 2; ++i)
      dz[i] = previous.before_activation({{y[2 * i], y[2 * i + 1]}, 0}, quads[i]).template as<T>();
    store(reinterpret_cast<std::uint32_t*>(previous.gradient + (row * head_.depth + first)),
          cuda::same_bits<Words>(dz));
  }

  // Zeros beyond the matrix. The load is always made, since a branch would make it wait for the one before.
  __device__ Words read(const T* matrix, int row, int rows, int run) const {
    const int first = run + 8 * t();
    Words words = load<4>(reinterpret_cast<const std::uint32_t*>(
        matrix + (min(row, rows - 1) * head_.depth + min(first, head_.depth - 8))));
#pragma unroll
    for (std::uint32_t& word : words.values) word = row < rows && first < head_.depth ? word : 0;
    return words;
  }

  const Head<T>& head_;
  int rows_;
};

// For the loss, a warp owns one row, and lane i its output i.
template <class Cores, class T = Cores::Value>
__global__ void __launch_bounds__(kHeadSide* cuda::kWarp, 1)
    tensor_head_kernel([[maybe_unused]] LossTask task, [[maybe_unused]] Head<T> head,
                       [[maybe_unused]] PassBack<T> previous) {
  if constexpr (Cores::kCompiled) {
    __shared__ __align__(16) typename TensorHead<Cores>::Square partial_logits[kHeadSide], gradients;
    const TensorHead<Cores> block(head, task.rows);
    const int warp = block.warp();
    const int row = cuda::warp_index();
    const int lane = cuda::lane_index();
    const bool owns_output = row < task.rows && lane < head.outputs;
    cuda::await_previous_kernel(task, head, previous);
    float logit = owns_output ? head.biases[lane] : 0.0F;
    const float target =
        owns_output && task.logits == nullptr ? task.targets[row * head.outputs + lane] : 0.0F;
    const float scale = task.logits == nullptr ? task.settings->scale<T>() : 1.0F;

    block.forward(partial_logits[warp]);
    __syncthreads();  // all partial logits are written
#pragma unroll
    for (int part = 0; part < kHeadSide; ++part) logit += partial_logits[part][warp][lane % kHeadSide];
    const float gradient =
        row < task.rows ? finish_row<kHeadSide>(task, head, row, logit, target, scale) : 0.0F;
    if (task.logits != nullptr || !head.passes_back) return;
    if (lane < kHeadSide) gradients[warp][lane] = gradient;
    __syncthreads();  // all rows' gradients are written
    const auto backward = [&](const PassBack<T>& known) { block.backward(gradients, known); };
    if (!previous.with_constants(backward)) backward(previous);
  }
}

// Where head_kernel has too much arithmetic, if the rows make enough blocks.
template <class T>
bool suits_tensor_head(const FusedLayer<T>& last, std::size_t rows) {
  return sizeof(T) == 2 && is_narrow(last, kHeadSide) && !suits_head(last, rows) && rows >= 1024;
}

template <class T>
void tensor_head(const Work& work, const LossTask& task, const Head<T>& head, const PassBack<T>& previous,
                 const StreamContext& context) {
  if constexpr (sizeof(T) == 2) {
    auto* kernel = tensor_head_kernel<cuda::Ampere<T>>;
    if constexpr (kIsFp16<T>) {
      if (!context.gpu->device.has_ampere()) kernel = tensor_head_kernel<cuda::Turing>;
    }
    cuda::launch(work, kernel, context.launch(ceil_div(task.rows, kHeadSide), kHeadSide * cuda::kWarp), task,
                 head, previous);
  }
}

}  // namespace nnladder::v4
