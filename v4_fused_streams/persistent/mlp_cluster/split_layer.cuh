// A later layer. A block has the weights that lead from its own kPanels panels of the layer before to all of
// this layer's units, so it gives a partial sum for every unit and needs every unit's gradient.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/owned.cuh"

namespace nnladder::v4::cluster {

// Output panels go in pairs, which make a tile of weights[unit][own input]. A warp owns the master weights of
// up to kRounds pairs. The 16-bit copy in shared memory has a Spot for each output panel, with a piece for
// each own panel.
template <class T, int kPanels, int kMostOutputPanels>
class SplitLayer {
  static constexpr int kInputs = kPanels * kPanel;
  static constexpr int kMostOutputPairs = kMostOutputPanels / 2;
  static constexpr int kRounds = ceil_div(kMostOutputPairs, kWarps);
  static constexpr bool kIsHidden = kMostOutputPanels > kMostOutputs / kPanel;  // then it has all its panels

 public:
  __device__ SplitLayer(const Thread& thread, const DenseLayer& layer, int output_panels, Spot weights)
      : thread_(thread), layer_(layer), pairs_(output_panels / 2), weights_(weights) {}

  __device__ void load(const Task& task) {
    owned_.load(task, offsets());
    publish();
  }
  __device__ void store(const Task& task) const { owned_.store(task, offsets()); }

  // Calls deliver(output panel, partial sums) for 16 rows.
  template <class Deliver>
  __device__ void forward(const Tile<>& x, const float* biases, const Deliver& deliver) const {
    for_each_pair([&](int turn) {
      // Senders start at different receivers, or they would all queue at the same one.
      const int pair = kIsHidden ? (turn + rank() / 2 + thread_.warp) % kMostOutputPairs : turn;
      const Tile<> weights = thread_.pieces.load<kAcrossFirst>((weights_ + 2 * pair).offset);
      const auto row = biases != nullptr ? load_rows<Pair, 16>(biases + 16 * pair) : Sums<8, 16>{};
      Sums<> sums = tile_of<16, 16>(row);
      add_product<Cores<T>>(sums, x, weights);
      unrolled<2>([&](int i) { deliver(2 * pair + i, part<16, 8>(rounded<T>(sums), 0, i)); });
    });
  }

  // The gradient by this block's own inputs, from that of all output panels, for 16 rows.
  __device__ Sums<16, kInputs> backward(Spot gradients) const {
    Sums<16, kInputs> dx{};
    for_each_pair([&](int pair) {
      const Tile<> dz = thread_.load(gradients + 2 * pair);
      const Tile<> weights = thread_.pieces.load<kAcrossFirst, kTransposed>((weights_ + 2 * pair).offset);
      add_product<Cores<T>>(dx, dz, part<kInputs, 16>(weights));
    });
    return dx;
  }

  __device__ void add_gradient(int tiles, ByRows gradients, ByRows inputs) {
    unrolled<kRounds>([&](int round) {
      if (own_pair(round) >= pairs_) return;
#pragma unroll 4
      for (int tile = 0; tile < tiles; ++tile) {
        const Tile<> dz = thread_.load<kTransposed>(gradients[tile] + 2 * own_pair(round));
        add_product<Cores<T>>(owned_.sums[round], dz,
                              part<kInputs, 16>(thread_.load<kTransposed>(inputs[tile])));
      }
    });
  }

  __device__ void begin_step(const Task& /*task*/, float kept) { owned_.begin_step(kept, 1); }
  __device__ void update(const Task& task, const StepSettings& settings) {
    if (own_pair(0) >= pairs_) return;
    owned_.update(task, settings, 1);
    publish();
  }

 private:
  // Counted from the last warp, because the first ones may have a group of inputs more.
  __device__ int own_pair(int round) const { return round * kWarps + kWarps - 1 - thread_.warp; }

  __device__ auto offsets() const {
    return [this](int round, Place at) {
      return offset_in(layer_, 16 * own_pair(round) + at.row,
                       first_unit_of(at.column / kPanel) + at.column % kPanel);
    };
  }

  template <class Visit>
  __device__ void for_each_pair(const Visit& visit) const {
    unrolled<kMostOutputPairs>([&](int pair) {
      if (kIsHidden || pair == 0 || pair < pairs_) visit(pair);
    });
  }

  __device__ void publish() const {
    unrolled<kRounds>([&](int round) {
      if (own_pair(round) >= pairs_) return;
      const auto weights = rounded<T>(owned_.weights[round]);
      weights.for_each_piece([&](int down, int panel) {
        (weights_ + (2 * own_pair(round) + down)).pieces()[panel].store(part<8, 8>(weights, down, panel));
      });
    });
  }

  Thread thread_;
  const DenseLayer& layer_;
  int pairs_;
  Spot weights_;
  Owned<T, kRounds, 16, kInputs> owned_;
};

}  // namespace nnladder::v4::cluster
