// The forward GEMM of a first dense layer that no block can hold, in tiles that are dealt over the grid. A
// warp owns a tile, or a share of its k. It is a matter of latency, so the operands come from L2 straight
// into registers.
#pragma once

#include "v4_fused_streams/persistent/cnn/exchange.cuh"

namespace nnladder::v4::cnn {

// 16 rows of an operand, of which a lane has rows g and g + 8. It loads eight neighbouring values of each.
// That puts k in another order than mma.sync counts it, but in the same one for both operands.
class RowsInL2 {
 public:
  struct Run {
    Pack<Word, kRun / 8> halves[2];
  };

  // Beyond the matrix they repeat its last, whose results nobody takes.
  template <class T>
  __device__ RowsInL2(const Matrix<T>& matrix, int first_row, int first_k, int end_k)
      : left_(end_k - first_k - 8 * lane_t()) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = min(first_row + 8 * half + lane_g(), matrix.rows - 1);
      words_[half] =
          reinterpret_cast<const Word*>(matrix.data + (row * matrix.columns + first_k + 8 * lane_t()));
    }
  }

  // That far beyond `first_k`, with zeros from `end_k` on.
  __device__ Run request(int k) const {
    return k < left_ ? Run{{load<4>(words_[0] + k / 2), load<4>(words_[1] + k / 2)}} : Run{};
  }

 private:
  int left_;
  const Word* words_[2];
};

template <class Cores, class T = Cores::Value>
class SharedLayer {
  using Sums = Pack<Accumulator, 2>;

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
      Sums sums = multiply(down * kTile, across * kTile, part * deal_.part_depth + split * kRun,
                           min((part + 1) * deal_.part_depth, inputs_.columns), splits * kRun, [&] {
                             if (number < first + kWarps) await_inputs();
                           });
      if (splits > 1) {
        for (int panel = 0; panel < 2; ++panel) published(warp, panel) = sums[panel];
        cuda::sync_all();  // all shares are written
        if (split > 0) return;
#pragma unroll 7
        for (int other = warp + 1; other < warp + splits; ++other)
          sums += Sums{published(other, 0), published(other, 1)};
      }
      write(sums, part, down * kTile + lane_g(), across * kTile + 2 * lane_t());
    } while ((number += kWarps) < end);
  }

 private:
  __device__ Accumulator& published(int warp, int panel) const {
    return (&conv::shared<Accumulator>(task_.teams.sums))[(2 * warp + panel) * cuda::kWarp + lane_index()];
  }

  // Over every `stride`-th run of k. The weights are older than the barrier, and so are asked for before it.
  template <class Await>
  __device__ __forceinline__ Sums multiply(int row, int unit, int first_k, int end_k, int stride,
                                           const Await& await_inputs) const {
    const RowsInL2 inputs(inputs_, row, first_k, end_k);
    const RowsInL2 weights(weights_, unit, first_k, end_k);
    Sums sums{};
    int k = 0;
#pragma unroll 1
    do {
      RowsInL2::Run w[kRunsAtOnce];
      RowsInL2::Run x[kRunsAtOnce];
#pragma unroll
      for (int run = 0; run < kRunsAtOnce; ++run) w[run] = weights.request(k + run * stride);
      if (k == 0) await_inputs();
#pragma unroll
      for (int run = 0; run < kRunsAtOnce; ++run) x[run] = inputs.request(k + run * stride);
#pragma unroll
      for (int step = 0; step < 2 * kRunsAtOnce; ++step) {
        const auto& [upper, lower] = x[step / 2].halves;
        const int left = step % 2 * 2;
#pragma unroll
        for (int panel = 0; panel < 2; ++panel) {
          const auto& units = w[step / 2].halves[panel];
          conv::mma_on<Cores>(sums[panel], {{upper[left], lower[left]}, {upper[left + 1], lower[left + 1]}},
                              {units[left], units[left + 1]});
        }
      }
    } while (first_k + (k += kRunsAtOnce * stride) < end_k);
    return sums;
  }

  __device__ void write(const Sums& sums, int part, int first_row, int first_unit) const {
    const StepTag send{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = first_row + i / 2 * 8;
      const int unit = first_unit + i % 2 * 8;
      if (row < inputs_.rows && unit < weights_.rows)
        send(task_.parts + ((part * inputs_.rows + row) * weights_.rows + unit), sums[i % 2].row(i / 2));
    }
  }

  const Task<T>& task_;
  const Deal& deal_;
  Matrix<T> inputs_;
  Matrix<T> weights_;
};

}  // namespace nnladder::v4::cnn
