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

  __device__ void load(const MasterState& state, int depth, const Outbox& outbox) const {
    for (int array = 0; array <= state.rule.moments; ++array) {
      Sums<> values;
      gather(values, state.array(array), [&](Place at) { return offset_of(at, depth); });
      home_[array].store(values);
    }
    send(home_->load(), outbox);
  }

  __device__ void store(const MasterState& state, int depth) const {
    for (int array = 0; array <= state.rule.moments; ++array) {
      scatter(home_[array].load(), state.array(array),
              [&](Place at) { return holds_biases() && at.row > 0 ? -1 : offset_of(at, depth); });
    }
  }

  __device__ void update(const Context& context, const Sums<>& gradient) const {
    if (context.rule.moments == 0) return update<0>(context, gradient);
    context.rule.moments == 1 ? update<1>(context, gradient) : update<2>(context, gradient);
  }

 private:
  template <int kMoments>
  __device__ void update(const Context& context, const Sums<>& gradient) const {
    Sums<> state[3] = {};
    unrolled<1 + kMoments>([&](int array) { state[array] = home_[array].load(); });
    const float unscale = context.settings.inverse_scale<T>();
    unrolled<Sums<>::kValues>([&](int i) {
      context.rule.apply<kMoments>(context.settings.rates, gradient[i] * unscale, state[0][i], state[1][i],
                                   state[2][i]);
    });
    send(state[0], context.to_next_step());
    unrolled<1 + kMoments>([&](int array) { home_[array].store(state[array]); });
  }

  __device__ void send(const Sums<>& weights, const Outbox& outbox) const {
    if (!holds_biases()) return outbox.send(result_.to, rounded<T>(weights));
    // A NaN that looks empty stays a NaN, and arrives.
    const auto biases = same_bits<Tile<>>(part<8, kTile>(weights));
    outbox.send(result_.to.plain, map(biases, [](Word bits) { return min(bits, kEmpty - 1); }));
  }

  __device__ bool holds_biases() const { return result_.inputs == 0; }

  // In the Layout, or -1 beyond the layer's edge, where the gradient is always zero.
  __device__ int offset_of(Place at, int depth) const {
    const auto [input, unit] = at;
    if (unit >= result_.units) return -1;
    if (holds_biases()) return result_.offset + unit;
    return input < result_.inputs ? result_.offset + unit * depth + input : -1;
  }

  const Result& result_;
  StoredSums* home_;  // the weights, and behind them each moment
};

}  // namespace nnladder::v4::grid
