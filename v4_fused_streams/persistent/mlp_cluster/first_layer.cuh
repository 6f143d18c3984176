// The first layer: nearly all the arithmetic. A block has kPanels panels of units and sees every sample; its
// warps share out the inputs (split-K).
#pragma once

#include "common/cuda/ptx/bar.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/inputs.cuh"
#include "v4_fused_streams/persistent/mlp_cluster/owned.cuh"

namespace nnladder::v4::cluster {

template <class T, int kPanels>
class FirstLayer {
 public:
  __device__ explicit FirstLayer(const Thread& thread) : thread_(thread) {}

  __device__ void load(const Task& task) { owned_.load(task, offsets(task.plan.first)); }
  __device__ void store(const Task& task) const { owned_.store(task, offsets(task.plan.first)); }

  // Leaves this warp's partial sums for every row. All warps must call it.
  __device__ void forward(const Plan& plan, int buffer, ByRows partials) const {
    with_warp_inputs(plan, thread_, buffer,
                     [&](const auto& inputs) { forward(inputs, partials.from(thread_.warp * kPanels)); });
  }

  // `gradients` carries ByteScales::operand.
  __device__ void add_gradient(const Plan& plan, int buffer, ByRows gradients) {
    with_warp_inputs(plan, thread_, buffer, [&](const auto& inputs) { add_gradient(inputs, gradients); });
  }

  __device__ void begin_step(const Task& task, float kept) {
    owned_.begin_step(kept, ByteScales<T>{task.plan}.of_accumulator());
  }
  __device__ void update(const Task& task, const StepSettings& settings) {
    owned_.update(task, settings, ByteScales<T>{task.plan}.of_accumulator());
  }

 private:
  static constexpr int kUnits = kPanels * kPanel;
  static constexpr int kHalves = 2 * kMostGroups;  // each has a tile of weights[input][unit]
  using Weights = Tile<kUnits, 16>;

  __device__ auto offsets(const DenseLayer& layer) const {
    return [&layer, warp = thread_.warp](int half, Place at) {
      return offset_in(layer, first_unit_of(at.column / kPanel) + at.column % kPanel,
                       first_input(warp, half) + input_in_half(at.row));
    };
  }

  template <class Inputs>
  __device__ void forward(const Inputs& inputs, ByRows partials) const {
    Weights weights[kHalves];
    const float scale = ByteScales<T>{inputs.plan}.operand();
    unrolled<2 * Inputs::kGroups>(
        [&](int i) { weights[i] = transposed(rounded<T>(owned_.weights[i] * scale)); });
    // The partial sums overwrite what the last step's gradients read. By waiting only now, a warp that had
    // no bias or later layer to attend to has got its update done meanwhile.
    cuda::sync_some<kThreads>();

    // Several tiles at once make four chains of mma.sync, so that none waits for its last result.
    constexpr int kTogether = 4 / kPanels;
    int tile = 0;
#pragma unroll 1
    for (; tile + kTogether / 2 < inputs.plan.tiles; tile += kTogether)
      forward_tiles<kTogether>(inputs, weights, tile, partials);
    if (tile < inputs.plan.tiles) forward_tiles<kTogether / 2>(inputs, weights, tile, partials);
  }

  // Each group is loaded while the one before it is multiplied.
  template <int kTiles, class Inputs>
  __device__ static void forward_tiles(const Inputs& inputs, const Weights (&weights)[kHalves],
                                       int first_tile, ByRows partials) {
    Sums<16, kUnits> sums[kTiles] = {};
    typename Inputs::template Group<false> loaded[2][kTiles];
    const auto load_group = [&](int group) {
      unrolled<kTiles>([&](int i) { loaded[group % 2][i].load(inputs.rows(first_tile + i), group); });
    };
    if (Inputs::kGroups > 0) load_group(0);
    unrolled<2 * Inputs::kGroups>([&](int half) {
      if (half % 2 == 0 && half / 2 + 1 < Inputs::kGroups) load_group(half / 2 + 1);
      if (!inputs.has(half)) return;
      unrolled<kTiles>([&](int i) {
        add_product<Cores<T>>(sums[i], loaded[half / 2 % 2][i].half(half % 2), weights[half]);
      });
    });
    unrolled<kTiles>([&](int i) {
      const auto tile = rounded<T>(sums[i] * ByteScales<T>{inputs.plan}.partial());
      if (first_tile + i >= inputs.plan.tiles) return;
      unrolled<kPanels>(
          [&](int p) { (partials[first_tile + i] + p).partial().store(part<16, 8>(tile, 0, p)); });
    });
  }

  // Each group's registers are loaded for the next tile as soon as this one has used them.
  template <class Inputs>
  __device__ void add_gradient(const Inputs& inputs, ByRows gradients) {
    const int tiles = inputs.plan.tiles;
    typename Inputs::template Group<kTransposed> loaded[kMostGroups];
    Tile<> next_dz = thread_.load<kTransposed>(gradients[0]);
    unrolled<Inputs::kGroups>([&](int group) { loaded[group].load(inputs.rows(0), group); });
#pragma unroll 2
    for (int next = 1; next <= tiles; ++next) {
      const Weights dz = part<kUnits, 16>(next_dz);
      const SharedAddress next_rows = inputs.rows(next);
      next_dz = thread_.load<kTransposed>(gradients[min(next, tiles - 1)]);
      unrolled<Inputs::kGroups>([&](int group) {
        const Tile<> x[2] = {loaded[group].half(0), loaded[group].half(1)};
        loaded[group].load(next_rows, group);
        unrolled<2>([&](int i) {
          if (inputs.has(2 * group + i)) add_product<Cores<T>>(owned_.sums[2 * group + i], x[i], dz);
        });
      });
    }
  }

  Thread thread_;
  Owned<T, kHalves, 16, kUnits> owned_;
};

}  // namespace nnladder::v4::cluster
