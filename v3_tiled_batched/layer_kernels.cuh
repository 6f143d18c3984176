// Everything in a v3 step that is not a GEMM: one kernel an operation, each a pass over global memory.
// Unless it says otherwise, a thread owns kWidth neighbouring channels of one pixel.
#pragma once

#include "common/cuda/device_state.hpp"
#include "common/cuda/pack.cuh"
#include "common/cuda/row_loss.cuh"
#include "common/model/layout.hpp"
#include "common/train/optimizer.hpp"

namespace nnladder::v3 {

using cuda::load;
using cuda::Pack;
using cuda::store;
using cuda::thread_index;

template <int kWidth, class T>
__global__ void add_bias(const T* biases, int pitch, int count, T* y) {
  const int i = thread_index() * kWidth;
  if (i >= count) return;
  Pack<T, kWidth> sum = load<kWidth>(y + i);
  sum += load<kWidth>(biases + i % pitch);
  store(y + i, sum);
}

// Padding channels must stay zero, and sigmoid(0) is not.
template <int kWidth, class T>
__global__ void activation_forward(PackedLayer layer, int count, const T* x, T* y) {
  const int i = thread_index() * kWidth;
  if (i >= count) return;
  Pack<T, kWidth> values = load<kWidth>(x + i);
  for (int j = 0; j < kWidth; ++j) {
    values[j] = i % layer.in.pitch + j < layer.in.channels ? activate(layer.activation, values[j]) : 0;
  }
  store(y + i, values);
}

template <int kWidth, class T>
__global__ void activation_backward(Activation activation, int count, const T* y, const T* dy, T* dx) {
  const int i = thread_index() * kWidth;
  if (i >= count) return;
  const Pack<T, kWidth> outputs = load<kWidth>(y + i);
  Pack<T, kWidth> gradients = load<kWidth>(dy + i);
  for (int j = 0; j < kWidth; ++j) gradients[j] *= derivative(activation, outputs[j]);
  store(dx + i, gradients);
}

// Calls visit(index in x) for each pixel of the window of output `i`, in reading order.
template <class Visit>
__device__ void for_each_in_window(const PackedLayer& layer, int i, const Visit& visit) {
  const int pixel = i / layer.out.pitch;
  const int top = pixel / layer.out.pixels() * layer.in.height +
                  pixel / layer.out.width % layer.out.height * layer.kernel;
  const int left = pixel % layer.out.width * layer.kernel;
  for (int y = top; y < top + layer.kernel; ++y) {
    for (int x = left; x < left + layer.kernel; ++x)
      visit((y * layer.in.width + x) * layer.in.pitch + i % layer.in.pitch);
  }
}

template <int kWidth, class T>
__global__ void pool_forward(PackedLayer layer, int count, const T* x, T* y) {
  const int i = thread_index() * kWidth;
  if (i >= count) return;
  Pack<T, kWidth> best;
  for (T& value : best.values) value = -INFINITY;
  for_each_in_window(layer, i, [&](int input) {
    const Pack<T, kWidth> values = load<kWidth>(x + input);
    for (int j = 0; j < kWidth; ++j) best[j] = beats(values[j], best[j]) ? values[j] : best[j];
  });
  store(y + i, best);
}

// Owns an output and its window. The first input that equals the maximum takes the gradient. Pixels that
// no window covers are never written, and stay zero.
template <int kWidth, class T>
__global__ void pool_backward(PackedLayer layer, int count, const T* x, const T* y, const T* dy, T* dx) {
  const int i = thread_index() * kWidth;
  if (i >= count) return;
  const Pack<T, kWidth> best = load<kWidth>(y + i);
  Pack<T, kWidth> unclaimed = load<kWidth>(dy + i);
  for_each_in_window(layer, i, [&](int input) {
    Pack<T, kWidth> share = load<kWidth>(x + input);
    for (int j = 0; j < kWidth; ++j) {
      share[j] = share[j] == best[j] ? unclaimed[j] : 0;
      unclaimed[j] -= share[j];
    }
    store(dx + input, share);
  });
}

// A thread owns one row.
template <class T>
__global__ void softmax_forward_rows(Extent row, int rows, const T* x, T* y) {
  const int first = thread_index() * row.pitch;
  if (thread_index() < rows) softmax(x + first, y + first, row.channels);
}

template <class T>
__global__ void softmax_backward_rows(Extent row, int rows, const T* y, const T* dy, T* dx) {
  const int first = thread_index() * row.pitch;
  if (thread_index() < rows) softmax_backward(y + first, dy + first, dx + first, row.channels);
}

// The loss, and for loss_backward each row's log_sum_exp. A thread owns one row, or with kByWarp a warp does.
template <bool kByWarp, class T>
__global__ void loss_forward(Loss loss, Extent out, int rows, const T* all_logits, const float* targets,
                             T* normalizers, Score* scores) {
  const int row = kByWarp ? cuda::warp_index() : thread_index();
  if (row >= rows) return;
  const T* logits = all_logits + row * out.pitch;
  const float* target = targets + row * out.channels;
  if constexpr (kByWarp) {
    cuda::LongRowLoss<T> shared(loss, out.channels, target);
    shared.softmax(logits);
    shared.write_score(logits, scores + row);
    if (cuda::lane_index() == 0) normalizers[row] = shared.normalizer();
  } else {
    normalizers[row] = log_sum_exp(logits, out.channels);
    scores[row] = score_sample(loss, logits, target, out.channels);
  }
}

// A thread owns one logit.
template <class T>
__global__ void loss_backward(Loss loss, Extent out, int rows, const T* logits, const float* targets,
                              const T* normalizers, T* gradients) {
  const int row = thread_index() / out.channels;
  if (row >= rows) return;
  const int i = row * out.pitch + thread_index() % out.channels;
  gradients[i] =
      logit_gradient(loss, logits[i], normalizers[row], targets[thread_index()], out.channels, rows);
}

// Column sums of dy[rows][pitch]. A block owns 32 columns of one split of the rows; its warps share out
// those rows.
template <class T>
__global__ void bias_gradient(const T* dy, int rows, int pitch, T* sums, std::size_t split_size) {
  constexpr int kWarps = cuda::kBlock / cuda::kWarp;
  __shared__ T shares[kWarps][cuda::kWarp];
  const int column = blockIdx.x * cuda::kWarp + threadIdx.x;
  T sum = 0;
  if (column < pitch) {
#pragma unroll 8
    for (int row = blockIdx.y * kWarps + threadIdx.y; row < rows; row += gridDim.y * kWarps)
      sum += dy[row * pitch + column];
  }
  shares[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();  // every share is written
  if (threadIdx.y > 0 || column >= pitch) return;
  for (int warp = 1; warp < kWarps; ++warp) sum += shares[warp][threadIdx.x];
  sums[blockIdx.y * split_size + column] = sum;
}

// Adds up gradients[splits][count] and updates one layer's parameters, which start at `first`.
template <int kWidth, class T>
__global__ void update(UpdateRule<T> rule, StepRates<T> rates, const T* gradients, int splits, int count,
                       std::size_t first, cuda::DeviceState<T> state) {
  const int i = thread_index() * kWidth;
  if (i >= count) return;
  Pack<T, kWidth> gradient{};
#pragma unroll 8
  for (std::size_t split = 0; split < static_cast<std::size_t>(splits); ++split) {
    gradient += load<kWidth>(gradients + split * count + i);
  }
  Pack<T, kWidth> w = load<kWidth>(state.parameters + first + i);
  Pack<T, kWidth> m = rule.moments >= 1 ? load<kWidth>(state.first + first + i) : w;
  Pack<T, kWidth> v = rule.moments >= 2 ? load<kWidth>(state.second + first + i) : w;
#pragma unroll
  for (int j = 0; j < kWidth; ++j) rule.update(rates, gradient[j], j, w.values, m.values, v.values);
  store(state.parameters + first + i, w);
  if (rule.moments >= 1) store(state.first + first + i, m);
  if (rule.moments >= 2) store(state.second + first + i, v);
}

}  // namespace nnladder::v3
