// head.cuh for a large batch, on the tensor cores. The operands come straight from L2, since each is used
// once.
#pragma once

#include "v4_fused_streams/layers/head.cuh"
#include "v4_fused_streams/tiles/tiles.cuh"

namespace nnladder::v4 {

constexpr int kHeadSide = 16;  // a block's rows, its warps, and the most outputs

// The warps share out the inputs in runs of 32.
template <class Cores, class T = Cores::Value>
class TensorHead {
  using Words = Pack<Word, 4>;
  static constexpr int kRun = 32;

 public:
  using Square = float[kHeadSide][kHeadSide];  // [row][output]

  __device__ TensorHead(const Head<T>& head, int rows)
      : head_(head),
        rows_(rows),
        inputs_(head.input, rows, head.depth, {first_row(), 0}, head.depth),
        weights_(head.weights, head.outputs, head.depth, {}, head.depth) {}

  __device__ void forward(Square& partial_logits) const {
    constexpr int kTogether = 4;  // runs that are on their way at once
    constexpr int kStride = kHeadSide * kRun;
    Sums<> sums{};
#pragma unroll 1
    for (int k = warp() * kRun; k < head_.depth; k += kTogether * kStride)
      add_runs<Cores, kTogether>(sums, inputs_, weights_, k, kStride, [] {});
    store_matrix(partial_logits[0], kHeadSide, sums);
  }

  __device__ void backward(const Square& gradients, const PassBack<T>& previous) const {
    const Tile<> dy =
        map(places(), [&](Place at) { return to_word<T>(load<2>(&gradients[at.row][at.column])); });
#pragma unroll 1
    for (int k = warp() * kRun; k < head_.depth; k += kHeadSide * kRun) {
      const GlobalRows::Run weights = weights_.load(k);
      const GlobalRows::Run y = inputs_.load(k);
      Sums<16, kRun> dx{};
      add_product<Cores>(dx, dy, transposed(weights));
      const int first = k + GlobalRows::own_first();
      unrolled<2>([&](int half) {
        const int row = first_row() + 8 * half + own_row();
        if (row >= rows_ || first >= head_.depth) return;
        pass_back(previous, row, first, same_bits<Words>(part<8, kRun>(y, half)),
                  same_bits<Pack<Quad, 2>>(part<8, kRun>(dx, half)));
      });
    }
  }

  __device__ static int warp() { return static_cast<int>(threadIdx.x / cuda::kWarp); }

 private:
  __device__ static int first_row() { return static_cast<int>(blockIdx.x) * kHeadSide; }

  // Each access touches eight lines, and L1 takes a line a cycle. So without a pool, all eight values go at
  // once.
  __device__ void pass_back(const PassBack<T>& previous, int row, int first, const Words& y,
                            const Pack<Quad, 2>& quads) const {
    if (previous.argmax != nullptr) {
      return unrolled<2>(
          [&](int i) { previous.store(row, first + 4 * i, previous.fetch(row, first + 4 * i), {quads[i]}); });
    }
    Pack<Pack<T, 4>, 2> dz;
    unrolled<2>([&](int i) {
      dz[i] = previous.before_activation({{y[2 * i], y[2 * i + 1]}, 0}, quads[i]).template as<T>();
    });
    store(reinterpret_cast<Word*>(previous.gradient + (row * head_.depth + first)), same_bits<Words>(dz));
  }

  const Head<T>& head_;
  int rows_;
  GlobalRows inputs_;
  GlobalRows weights_;
};

// For the loss, a warp owns one row.
template <class Cores, class T = Cores::Value>
__global__ void __launch_bounds__(kHeadSide* cuda::kWarp, 1)
    tensor_head_kernel([[maybe_unused]] LossTask task, [[maybe_unused]] Head<T> head,
                       [[maybe_unused]] PassBack<T> previous) {
  if constexpr (Cores::kCompiled) {
    __shared__ __align__(16) typename TensorHead<Cores>::Square partial_logits[kHeadSide], gradients;
    const TensorHead<Cores> block(head, task.rows);
    const int warp = block.warp();
    cuda::await_previous_kernel(task, head, previous);
    const HeadRow<kHeadSide, T> ending(task, head, cuda::warp_index());

    block.forward(partial_logits[warp]);
    __syncthreads();  // all partial logits are written
    float sum = 0;
    unrolled<kHeadSide>([&](int part) { sum += partial_logits[part][warp][HeldRow<kHeadSide>::output()]; });
    const float gradient = ending.finish(sum);
    if (task.logits != nullptr || !head.passes_back) return;
    one_each(kHeadSide, [&](int output) { gradients[warp][output] = gradient; });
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
