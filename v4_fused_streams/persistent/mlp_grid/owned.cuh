// The FP32 master weights and their moments stay with the warp that computes their gradient, for the whole
// launch. Only the rounded weights travel.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/context.cuh"

namespace nnladder::v4::grid {

// One tile of weights[input][unit]. Below a layer's last inputs comes a tile of biases: its gradient is that
// of an input of ones, so each of its 16 rows holds the same values.
template <class T>
class OwnedTile {
 public:
  __device__ OwnedTile(const Result& result, const Memory& memory)
      : result_(result), home_(memory.home(result.source)) {}

  __device__ void load(const Steps& steps, int depth, const Outbox& outbox) const {
    for_each_array(steps, [&](const float* master, StoredSums& own) {
      Sums values;
#pragma unroll
      for (int i = 0; i < Sums::kValues; ++i)
        values[i] = offset_of(i, depth) >= 0 ? master[offset_of(i, depth)] : 0.0F;
      own.store(values);
    });
    send(home_->load(), outbox);
  }

  __device__ void store(const Steps& steps, int depth) const {
    for_each_array(steps, [&](float* master, const StoredSums& own) {
      const Sums values = own.load();
#pragma unroll
      for (int i = 0; i < Sums::kValues; ++i) {
        if (offset_of(i, depth) >= 0 && (!holds_biases() || Sums::place_of(i).row == 0))
          master[offset_of(i, depth)] = values[i];
      }
    });
  }

  __device__ void update(const UpdateRule<float>& rule, const StepSettings& settings, const Sums& gradient,
                         const Outbox& outbox) const {
    if (rule.moments == 0) return update<0>(rule, settings, gradient, outbox);
    if (rule.moments == 1) return update<1>(rule, settings, gradient, outbox);
    update<2>(rule, settings, gradient, outbox);
  }

 private:
  template <int kMoments>
  __device__ void update(const UpdateRule<float>& rule, const StepSettings& settings, const Sums& gradient,
                         const Outbox& outbox) const {
    Sums state[3] = {};
#pragma unroll
    for (int array = 0; array <= kMoments; ++array) state[array] = home_[array].load();
    const float unscale = settings.inverse_scale<T>();
#pragma unroll
    for (int i = 0; i < Sums::kValues; ++i)
      rule.apply<kMoments>(settings.rates, gradient[i] * unscale, state[0][i], state[1][i], state[2][i]);
    send(state[0], outbox);
#pragma unroll
    for (int array = 0; array <= kMoments; ++array) home_[array].store(state[array]);
  }

  __device__ void send(const Sums& weights, const Outbox& outbox) const {
    if (!holds_biases()) return outbox.send(result_.to, weights.rounded<T>());
    Tile biases = weights.first_row();
#pragma unroll
    for (int i = 0; i < 4; ++i) biases[i] = min(biases[i], kEmpty - 1);  // such a NaN stays one, and arrives
    outbox.send(result_.to.plain, biases);
  }

  template <class Visit>
  __device__ void for_each_array(const Steps& steps, const Visit& visit) const {
    const cuda::DeviceState<float>& master = steps.master;
    for (int array = 0; array <= steps.rule.moments; ++array)
      visit(array == 0 ? master.parameters : (array == 1 ? master.first : master.second), home_[array]);
  }

  __device__ bool holds_biases() const { return result_.inputs == 0; }

  // Of a lane's value in the Layout, or -1 beyond the layer's edge, where the gradient is always zero.
  __device__ int offset_of(int i, int depth) const {
    const auto [input, unit] = Sums::place_of(i);
    if (unit >= result_.units) return -1;
    if (holds_biases()) return result_.offset + unit;
    return input < result_.inputs ? result_.offset + unit * depth + input : -1;
  }

  const Result& result_;
  StoredSums* home_;  // the weights, and behind them each moment
};

}  // namespace nnladder::v4::grid
