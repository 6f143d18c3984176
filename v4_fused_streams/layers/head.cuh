// A narrow last layer, inside the loss kernel: forward, loss and backward in one launch.
#pragma once

#include "v4_fused_streams/layers/loss.cuh"

namespace nnladder::v4 {

constexpr int kWidestHead = 32;

// A last dense layer of at most kWidestHead outputs. It is too narrow for a tile, and so little work that
// three launches (forward, loss, backward) would cost more than its arithmetic.
template <class T>
struct Head {
  const T* input;    // [rows][depth]
  const T* weights;  // [pitch][depth]
  const float* biases;
  T* gradient;  // [rows][pitch]
  int depth;
  int outputs;
  int pitch;
  bool passes_back;  // false if no layer before it has parameters
};

// Leaves in lane i the warp's total of values[i % kCount]. Each round halves the values that a lane still
// carries, so this takes about kCount shuffles where kCount separate sums would take five times as many.
template <int kCount>
__device__ float scatter_sums(float (&values)[kCount]) {
#pragma unroll
  for (int half = kCount / 2; half >= 1; half /= 2) {
    const bool upper = (cuda::lane_index() & half) != 0;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      if (i >= half) continue;
      const float kept = upper ? values[i + half] : values[i];
      values[i] = kept + __shfl_xor_sync(cuda::kAllLanes, upper ? values[i] : values[i + half], half);
    }
  }
  return cuda::warp_sum<kCount>(values[0]);
}

// The end of the way forward for one row, by a warp whose thread i has output i.
template <int kOutputs, class T>
class HeadRow {
  using Row = HeldRow<kOutputs>;

 public:
  // It asks for all that it needs from memory. Rows beyond the batch have no outputs.
  __device__ HeadRow(const LossTask& task, const Head<T>& head, int row)
      : task_(task),
        head_(head),
        row_(row),
        owns_output_(row < task.rows && Row::own() == 0 && Row::output() < head.outputs),
        bias_(owns_output_ ? head.biases[Row::output()] : 0.0F),
        target_(owns_output_ && task.logits == nullptr ? task.targets[row * head.outputs + Row::output()]
                                                       : 0.0F) {}

  // Writes the logits, or else the score and their gradients. Returns this thread's gradient, or 0.
  __device__ float finish(float sum) const {
    const typename Row::Values logit{sum + bias_};
    if (task_.logits != nullptr) {
      if (owns_output_) task_.logits[row_ * head_.outputs + Row::output()] = logit[0];
      return 0;
    }
    auto loss = task_.row_loss<Row, T>(row_, head_.outputs, typename Row::Values{target_});
    loss.softmax(logit);
    loss.write_score(logit, owns_output_ ? task_.scores + row_ : nullptr);
    if (!owns_output_) return 0;
    const float gradient = loss.gradient(logit, 0, Row::output());
    head_.gradient[row_ * head_.pitch + Row::output()] = static_cast<T>(gradient);
    return gradient;
  }

 private:
  const LossTask& task_;
  const Head<T>& head_;
  int row_;
  bool owns_output_;
  float bias_;
  float target_;
};

constexpr int kMostWarpsPerRow = 8;

// A warp owns one row, or the warps along threadIdx.y share a long one. Their lanes share out the inputs,
// four at a time. For the loss, lane i of each warp owns output i. Rows of weights beyond the last are read
// as the last, which keeps the loads free of branches.
template <class T, int kOutputs>
__global__ void __launch_bounds__(kMostWarpsPerRow* cuda::kWarp, 1)
    head_kernel(LossTask task, Head<T> head, PassBack<T> previous) {
  const int row = cuda::warp_index();
  const int lane = cuda::lane_index();
  const int first_input = static_cast<int>(threadIdx.y * cuda::kWarp + lane) * 4;
  const int stride = static_cast<int>(blockDim.y) * cuda::kWarp * 4;
  const auto weights = [&](int output, int k) {
    return load<4>(head.weights + (min(output, head.outputs - 1) * head.depth + k)).template as<float>();
  };
  cuda::await_previous_kernel(task, head, previous);
  if (row >= task.rows) return;
  const HeadRow<kOutputs, T> ending(task, head, row);

  float sums[kOutputs] = {};
#pragma unroll 2
  for (int k = first_input; k < head.depth; k += stride) {
    const Quad x = load<4>(head.input + (row * head.depth + k)).template as<float>();
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      const Quad w = weights(i, k);
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i] += x[j] * w[j];
    }
  }
  float logit = scatter_sums(sums);
  if (blockDim.y > 1) {
    __shared__ float of_warp[kMostWarpsPerRow][cuda::kWarp];
    of_warp[threadIdx.y][lane] = logit;
    logit = 0;
    __syncthreads();  // every warp's part is written
#pragma unroll 1
    for (unsigned warp = 0; warp < blockDim.y; ++warp) logit += of_warp[warp][lane];
  }
  const float own_gradient = ending.finish(logit);
  if (task.logits != nullptr || !head.passes_back) return;

  float gradients[kOutputs];
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) gradients[i] = __shfl_sync(cuda::kAllLanes, own_gradient, i);
  for (int k = first_input; k < head.depth; k += stride) {
    const auto fetched = previous.fetch(row, k);
    Quad dx[1] = {};
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      const Quad w = weights(i, k);
#pragma unroll
      for (int j = 0; j < 4; ++j) dx[0][j] += gradients[i] * w[j];
    }
    previous.store(row, k, fetched, dx);
  }
}

template <class T>
bool is_narrow(const FusedLayer<T>& last, int most_outputs) {
  return last.layer.kind == LayerKind::kDense && last.activation == Activation::kLinear &&
         last.out.channels <= most_outputs;
}

// Beyond about a million inputs, the head's arithmetic does outweigh the launches that it saves.
template <class T>
bool suits_head(const FusedLayer<T>& last, std::size_t rows) {
  return is_narrow(last, kWidestHead) && rows * last.layer.depth <= 1U << 20U;
}

template <class T>
void plain_head(const Work& work, const LossTask& task, const Head<T>& head, const PassBack<T>& previous,
                const StreamContext& context) {
  constexpr int kInputsPerWarp = 256;
  const int sharers = std::clamp(head.depth / kInputsPerWarp, 1, kMostWarpsPerRow);
  const int rows = sharers > 1 ? 1 : kRowsPerBlock;
  cuda::launch(work, head.outputs <= 16 ? head_kernel<T, 16> : head_kernel<T, kWidestHead>,
               context.launch(ceil_div(task.rows, rows), dim3(rows * cuda::kWarp, sharers)), task, head,
               previous);
}

}  // namespace nnladder::v4
