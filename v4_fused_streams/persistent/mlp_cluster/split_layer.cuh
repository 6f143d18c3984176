// A later layer. A block has the weights that lead from its own kPanels panels of the layer before to all of
// this layer's units, so it gives a partial sum for every unit and needs every unit's gradient.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/owned.cuh"

namespace nnladder::v4::cluster {

// Output panels go in pairs, which is what one ldmatrix loads. A warp owns the master weights of up to
// kRounds pairs. The 16-bit copy in shared memory has a tile for each output panel, with a piece for each own
// panel.
template <class T, int kPanels, int kMostOutputPanels>
class SplitLayer {
  static constexpr int kMostOutputPairs = kMostOutputPanels / 2;
  static constexpr int kRounds = ceil_div(kMostOutputPairs, kWarps);
  static constexpr bool kIsHidden = kMostOutputPanels > kMostOutputs / kPanel;  // then it has all its panels

 public:
  __device__ SplitLayer(const Thread& thread, const Dense& layer, int output_panels, SharedTile weights)
      : thread_(thread), layer_(layer), pairs_(output_panels / 2), weights_(weights) {}

  __device__ void load(const Task& task) {
    owned_.load(task, Place{*this}, sums());
    publish();
  }
  __device__ void store(const Task& task) { owned_.store(task, Place{*this}, sums()); }

  // Calls deliver(output panel, partial sums) for 16 rows.
  template <class Deliver>
  __device__ void forward(const FragmentA& x, const float* biases, const Deliver& deliver) const {
    for_each_pair([&](int turn) {
      // Senders start at different receivers, or they would all queue at the same one.
      const int pair = kIsHidden ? (turn + rank() / 2 + thread_.warp) % kMostOutputPairs : turn;
      const FragmentBPair w = load_b(thread_.rows_of(weights_ + 2 * pair));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int panel = 2 * pair + i;
        const Pair bias = biases != nullptr ? cuda::load<2>(biases + panel * kPanel + 2 * lane_t()) : Pair{};
        Accumulator sums{bias[0], bias[1], bias[0], bias[1]};
        mma<T>(sums, x, w[i]);
        deliver(panel, sums.packed<T>());
      }
    });
  }

  // The gradient by this block's own inputs, from that of all output panels, for 16 rows.
  __device__ void backward(SharedTile gradients, Accumulator (&dx)[kPanels]) const {
    for_each_pair([&](int pair) {
      const FragmentA dz = load_a(thread_.rows_of(gradients + 2 * pair));
      const FragmentBPair w = load_b_exchanged(thread_.rows_of(weights_ + 2 * pair));
#pragma unroll
      for (int p = 0; p < kPanels; ++p) mma<T>(dx[p], dz, w[p]);
    });
  }

  __device__ void add_gradient(int tiles, ByRows<SharedTile> gradients, ByRows<SharedTile> inputs) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (own_pair(round) >= pairs_) continue;
#pragma unroll 4
      for (int tile = 0; tile < tiles; ++tile) {
        const FragmentA dz = load_a_transposed(thread_.rows_of(gradients[tile] + 2 * own_pair(round)));
        const FragmentBPair x = load_b_transposed(thread_.rows_of(inputs[tile]));
#pragma unroll
        for (int p = 0; p < kPanels; ++p) mma<T>(gradients_[round * kPanels + p], dz, x[p]);
      }
    }
  }

  __device__ void begin_step(const Task& /*task*/, float kept) { owned_.begin_step(kept, 1, sums()); }
  __device__ void update(const Task& task, const StepSettings& settings) {
    if (own_pair(0) >= pairs_) return;
    owned_.update(task, settings, 1, sums());
    publish();
  }

 private:
  // A fragment is a pair of output panels by an own panel. Of fragment f, a lane owns the pairs of weights 2f
  // and 2f + 1: for unit g of either output panel, inputs 2t and 2t + 1.
  static constexpr int kFragments = kRounds * kPanels;
  __device__ int output_panel(int owned) const { return 2 * own_pair(owned / 2 / kPanels) + owned % 2; }
  __device__ static int input_panel(int owned) { return owned / 2 % kPanels; }
  __device__ auto sums() {
    return [this](int owned, int j) -> float& { return gradients_[owned / 2].values[owned % 2 * 2 + j]; };
  }

  // Counted from the last warp, because the first ones may have a group of inputs more.
  __device__ int own_pair(int round) const { return round * kWarps + kWarps - 1 - thread_.warp; }

  struct Place {
    const SplitLayer& owner;

    __device__ int operator()(int i) const {
      return place_of(owner.layer_, owner.output_panel(i) * kPanel + lane_g(),
                      first_unit_of(input_panel(i)) + 2 * lane_t());
    }
  };

  template <class Visit>
  __device__ void for_each_pair(const Visit& visit) const {
#pragma unroll
    for (int pair = 0; pair < kMostOutputPairs; ++pair) {
      if (kIsHidden || pair == 0 || pair < pairs_) visit(pair);
    }
  }

  __device__ void publish() const {
#pragma unroll
    for (int i = 0; i < 2 * kFragments; ++i) {
      if (output_panel(i) < 2 * pairs_)
        word_of((weights_ + output_panel(i)).piece(input_panel(i))) = to_word<T>(owned_.weights[i]);
    }
  }

  Thread thread_;
  const Dense& layer_;
  int pairs_;
  SharedTile weights_;
  Owned<T, 2 * kFragments> owned_;
  Accumulator gradients_[kFragments] = {};
};

}  // namespace nnladder::v4::cluster
