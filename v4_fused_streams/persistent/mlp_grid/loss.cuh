// The loss of 16 samples. Half a warp owns a sample, and each of its lanes one output of every tile.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

// For up to kTiles tiles of outputs.
template <class Cores, int kTiles>
class RowLoss {
  using T = Cores::Value;

 public:
  __device__ static int own_row(int warp) { return 2 * warp + cuda::lane_index() / kTile; }

  // Whatever can be done before the logits arrive. For `key`, see Plan::keys.
  __device__ RowLoss(const Context& context, int first_sample, int key)
      : steps_(context.steps), place_{own_row(context.warp), cuda::lane_index() % kTile} {
    const int rows = steps_.rows_of(context.step);
    const int row = first_sample + place_.row;
    position_ = row < rows ? context.step * steps_.batch_rows + row : -1;
    weight_ = context.settings.scale<T>() *
              __fdividef(cross_entropy() ? 1.0F : 2.0F,
                         static_cast<float>(rows * (cross_entropy() ? 1 : outputs())));
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      if (steps_.data.labels != nullptr || !exists(t)) {
        targets_[t] = static_cast<float>(output(t) == key);
      } else {
        targets_[t] = steps_.data.targets[static_cast<std::size_t>(key) * outputs() + output(t)];
      }
      weighted_[t] = targets_[t];
    }
    if constexpr (kIsRegularized<Cores>) weigh(steps_.criterion.weights_in(context.settings));
  }

  // Each tile has `split` partial sums in the scratch memory.
  __device__ void add_up_logits(int split) {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      float sums[2] = {};
#pragma unroll
      for (int part = 0; part < kWarps / (t + 1); ++part) {
        if (kTiles == 1 || (part < split && exists(t)))
          sums[part % 2] += Memory::scratch()[t * split + part].at(place_);
      }
      logits_[t] = exists(t) ? sums[0] + sums[1] : -INFINITY;
    }
  }

  __device__ void softmax() {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) largest_ = fmaxf(largest_, logits_[t]);
    largest_ = across_row(largest_, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int t = 0; t < kTiles; ++t) total_ += exponentials_[t] = __expf(logits_[t] - largest_);
    total_ = across_row(total_, [](float a, float b) { return a + b; });
  }

  // As [tile][lane] Tiles. They are zero beyond the last output and the last sample.
  __device__ void write_gradients(Tile* gradients) const {
    Word& pair = gradients[StoredSums::lane_at(place_)][place_.column / 8 * 2 + place_.row / 8];
    const float inverse = __fdividef(mass_, total_);
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      const float miss = (cross_entropy() ? exponentials_[t] * inverse : logits_[t]) - weighted_[t];
      reinterpret_cast<T*>(&pair)[t * kTile * kTile + place_.column % 2] =
          T(position_ >= 0 && exists(t) ? miss * weight_ : 0.0F);
    }
  }

  __device__ void write_score() const {
    float misses = 0;
    int verdict = 2 * kMostOutputs;  // twice the argmax, plus 1 if that is right
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      if (!exists(t)) continue;
      const float miss = logits_[t] - targets_[t];
      misses += cross_entropy() ? weighted_[t] * (largest_ - logits_[t]) : miss * miss;
      if (logits_[t] == largest_) verdict = min(verdict, 2 * output(t) + static_cast<int>(targets_[t] == 1));
    }
    misses = across_row(misses, [](float a, float b) { return a + b; });
    verdict = across_row(verdict, [](int a, int b) { return min(a, b); });
    if (place_.column == 0 && position_ >= 0) {
      steps_.scores[position_] = {
          cross_entropy() ? misses + mass_ * __logf(total_) : __fdividef(misses, outputs()),
          static_cast<double>(verdict % 2)};
    }
  }

 private:
  __device__ void weigh(const TargetWeights<float>& weights) {
    float sum = 0;
#pragma unroll
    for (int t = 0; t < kTiles; ++t) sum += weighted_[t] = exists(t) ? weights(targets_[t], output(t)) : 0;
    if (weights.of_class != nullptr) mass_ = across_row(sum, [](float a, float b) { return a + b; });
  }

  template <class Value, class Combine>
  __device__ static Value across_row(Value value, const Combine& combine) {
#pragma unroll
    for (int distance = kTile / 2; distance >= 1; distance /= 2)
      value = combine(value, __shfl_xor_sync(cuda::kAllLanes, value, distance));
    return value;
  }

  __device__ bool cross_entropy() const { return steps_.criterion.loss == Loss::kCrossEntropy; }
  __device__ int outputs() const { return steps_.data.outputs; }
  __device__ int output(int tile) const { return tile * kTile + place_.column; }
  __device__ bool exists(int tile) const { return output(tile) < outputs(); }

  const Steps& steps_;
  Place place_;
  int position_;  // among the launch's samples; -1 for a row beyond the batch
  float weight_;  // of one miss in the batch's mean
  float targets_[kTiles];
  float weighted_[kTiles];  // see TargetWeights
  float mass_ = 1;
  float logits_[kTiles];
  float exponentials_[kTiles];
  float largest_ = -INFINITY;
  float total_ = 0;
};

}  // namespace nnladder::v4::grid
