// The loss of a block's own 8 rows, by one warp. Lane (g, t) has row g, and in each panel outputs 2t and 2t
// + 1.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/fetch.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/hidden.cuh"

namespace nnladder::v4::cluster {

// Sends an 8x8 piece to the same place in every block. A lane sends a whole row, to a quarter of them.
template <int kRanks>
__device__ void broadcast(Word word, std::uint8_t* piece, cuda::Barrier& barrier) {
  Word row[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) row[i] = __shfl_sync(cuda::kAllLanes, word, i, 4);
#pragma unroll
  for (int i = 0; i < kRanks / 4; ++i)
    cuda::send((rank() + 4 * i + lane_t()) % kRanks, piece + lane_g() * kPieceRowBytes, row, barrier);
}

// Over the four lanes that share a row.
template <class T, class Combine>
__device__ T across_row(T value, const Combine& combine) {
  value = combine(value, __shfl_xor_sync(cuda::kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(cuda::kAllLanes, value, 2));
}

__device__ inline float sum_across_row(float value) {
  return across_row(value, [](float a, float b) { return a + b; });
}

template <class T, int kPanels>
class OwnRowsLoss {
 public:
  // Whatever can be done before the logits arrive.
  __device__ OwnRowsLoss(const Task& task, const Rows& rows, float loss_scale, int step)
      : task_(task),
        rows_(rows),
        outputs_(task.plan.last.units),
        cross_entropy_(task.loss == Loss::kCrossEntropy) {
    weight_ = loss_scale *
              __fdividef(cross_entropy_ ? 1.0F : 2.0F,
                         static_cast<float>((rows.end - rows.first) * (cross_entropy_ ? 1 : outputs_)));
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      targets_[i] = own_targets(task.plan, rows.role.in_block, step, i / 2)[i % 2];
  }

  __device__ void add_up_logits(const Thread& thread) {
#pragma unroll
    for (int pair = 0; pair < kPanels / 2; ++pair) {
      Accumulator sums[2] = {};  // its upper rows are the pair's first panel
#pragma unroll
      for (int sender = 0; sender < kBlocks; sender += 2)
        add_sides<T>(sums[sender / 2 % 2],
                     load_a(thread.rows_of(logit_partials(task_.plan, rows_.role.in_block, pair, sender))));
      sums[0] += sums[1];
#pragma unroll
      for (int i = 0; i < 4; ++i) logits_[4 * pair + i] = sums[0].values[i];
    }
  }

  __device__ void softmax() {
#pragma unroll
    for (int i = 0; i < kValues; ++i) largest_ = exists(i) ? fmaxf(largest_, logits_[i]) : largest_;
    largest_ = across_row(largest_, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int i = 0; i < kValues; ++i)
      total_ += exponentials_[i] = exists(i) ? __expf(logits_[i] - largest_) : 0.0F;
    total_ = sum_across_row(total_);
  }

  // Into this block's 8 rows of every block's `gradients`.
  template <int kRanks>
  __device__ void broadcast_gradients(ByRows<SharedTile> gradients) const {
    const float inverse = __fdividef(1, total_);
    const int owner = rows_.role.in_cluster;
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      broadcast<kRanks>(to_word<T>({gradient(2 * p, inverse), gradient(2 * p + 1, inverse)}),
                        (gradients[owner / 2] + p).piece(owner % 2), control().logit_gradients);
    }
  }

  __device__ void write_score() const {
    float misses = 0;
    int verdict = 2 * kMostOutputs;  // twice the argmax, plus 1 if that is right
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      if (!exists(i)) continue;
      const float miss = logits_[i] - targets_[i];
      misses += cross_entropy_ ? targets_[i] * (largest_ - logits_[i]) : miss * miss;
      if (logits_[i] == largest_) verdict = min(verdict, 2 * output(i) + static_cast<int>(targets_[i] == 1));
    }
    misses = sum_across_row(misses);
    verdict = across_row(verdict, [](int a, int b) { return min(a, b); });
    if (lane_t() == 0 && rows_.has_own_row()) {
      task_.scores[rows_.first + rows_.own_row()] = {
          cross_entropy_ ? misses + __logf(total_) : __fdividef(misses, outputs_),
          static_cast<double>(verdict % 2)};
    }
  }

 private:
  static constexpr int kValues = 2 * kPanels;  // a lane

  __device__ static int output(int i) { return i / 2 * kPanel + 2 * lane_t() + i % 2; }
  __device__ bool exists(int i) const { return output(i) < outputs_; }

  __device__ float gradient(int i, float inverse_total) const {
    const float prediction = cross_entropy_ ? exponentials_[i] * inverse_total : logits_[i];
    return rows_.has_own_row() && exists(i) ? (prediction - targets_[i]) * weight_ : 0.0F;
  }

  const Task& task_;
  const Rows& rows_;
  int outputs_;
  bool cross_entropy_;
  float weight_;  // of one miss in the batch's mean
  float targets_[kValues];
  float logits_[kValues];
  float exponentials_[kValues];
  float largest_ = -INFINITY;
  float total_ = 0;
};

}  // namespace nnladder::v4::cluster
