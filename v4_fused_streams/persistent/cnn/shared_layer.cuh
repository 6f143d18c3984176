// The forward GEMM of a first dense layer that no block can hold, in tiles that are dealt over the grid. A
// warp owns a tile, or a share of its k. It is a matter of latency, so the operands come from L2 straight
// into registers.
#pragma once

#include "v4_fused_streams/persistent/cnn/task.cuh"

namespace nnladder::v4::cnn {

template <class Cores, class T = Cores::Value>
class SharedLayer {
 public:
  __device__ SharedLayer(const Task<T>& task, int rows)
      : task_(task),
        deal_(task.teams.deal),
        inputs_{task.values[0].values, rows, task.values[0].pitch},
        weights_{task.dense[0].weights, task.values[1].pitch, task.values[0].pitch} {}

  // This block's tiles, into Task::parts. Every thread calls await_inputs() once, which has to meet the
  // others with cuda::sync_all().
  template <class Await>
  __device__ __forceinline__ void forward(const Await& await_inputs) const {
    const int warp = uniform_warp_index();
    const int splits = 1 << deal_.split_bits;
    const int split = warp & (splits - 1);
    const int first = static_cast<int>(blockIdx.x) * deal_.per_block;
    const int end = min(first + deal_.per_block, deal_.tiles);
    int number = first + (warp >> deal_.split_bits);
    if (number >= end) {
      await_inputs();
      if (splits > 1) cuda::sync_all();  // as the others do below
      return;
    }
#pragma unroll 1
    do {  // only without splits may a warp have several tiles
      const auto [line, across] = deal_.across.divide(number);
      const auto [part, down] = deal_.down.divide(line);
      Sums<> sums = multiply(down * kTile, across * kTile, part * deal_.part_depth + split * kRun,
                             min((part + 1) * deal_.part_depth, inputs_.columns), splits * kRun, [&] {
                               if (number < first + kWarps) await_inputs();
                             });
      if (splits > 1) {
        published(warp).store(sums);
        cuda::sync_all();  // all shares are written
        if (split > 0) return;
#pragma unroll 7
        for (int other = warp + 1; other < warp + splits; ++other) sums += published(other).load();
      }
      send(sums, part, {down * kTile, across * kTile});
    } while ((number += kWarps) < end);
  }

 private:
  __device__ Stored<Sums<>>& published(int warp) const {
    return (&shared<Stored<Sums<>>>(task_.teams.sums))[warp];
  }

  // Over every `stride`-th run of k. The weights are older than the barrier, and so are asked for before it.
  template <class Await>
  __device__ __forceinline__ Sums<> multiply(int row, int unit, int first_k, int end_k, int stride,
                                             const Await& await_inputs) const {
    const GlobalRows inputs(inputs_.data, inputs_.rows, inputs_.columns, {row, first_k}, end_k);
    const GlobalRows weights(weights_.data, weights_.rows, weights_.columns, {unit, first_k}, end_k);
    Sums<> sums{};
    int k = 0;
#pragma unroll 1
    do {
      add_runs<Cores, kRunsAtOnce>(sums, inputs, weights, k, stride, [&] {
        if (k == 0) await_inputs();
      });
    } while (first_k + (k += kRunsAtOnce * stride) < end_k);
    return sums;
  }

  __device__ void send(const Sums<>& sums, int part, Place corner) const {
    const StepTag tag{};
    for_each(sums, corner, [&](Place at, const Pair& sum) {
      if (at.row < inputs_.rows && at.column < weights_.rows)
        tag(task_.parts + ((part * inputs_.rows + at.row) * weights_.rows + at.column), sum);
    });
  }

  const Task<T>& task_;
  const Deal& deal_;
  Matrix<T> inputs_;
  Matrix<T> weights_;
};

}  // namespace nnladder::v4::cnn
