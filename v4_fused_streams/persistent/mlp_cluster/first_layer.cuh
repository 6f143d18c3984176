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

  __device__ void load(const Task& task) { owned_.load(task, Place{task.plan.first, thread_.warp}, sums()); }
  __device__ void store(const Task& task) {
    owned_.store(task, Place{task.plan.first, thread_.warp}, sums());
  }

  // Leaves this warp's partial sums for every row. All warps must call it.
  __device__ void forward(const Plan& plan, int buffer, ByRows<PartialTile> partials) const {
    with_warp_inputs(plan, thread_, buffer,
                     [&](const auto& inputs) { forward(inputs, partials.from(thread_.warp * kPanels)); });
  }

  // `gradients` carries ByteScales::operand.
  __device__ void add_gradient(const Plan& plan, int buffer, ByRows<SharedTile> gradients) {
    with_warp_inputs(plan, thread_, buffer, [&](const auto& inputs) { add_gradient(inputs, gradients); });
  }

  __device__ void begin_step(const Task& task, float kept) {
    owned_.begin_step(kept, ByteScales<T>{task.plan}.of_accumulator(), sums());
  }
  __device__ void update(const Task& task, const StepSettings& settings) {
    owned_.update(task, settings, ByteScales<T>{task.plan}.of_accumulator(), sums());
  }

 private:
  // A fragment is 16 inputs by a panel of units. Of fragment f, a lane owns pairs 2f and 2f + 1: for units 2t
  // and 2t + 1, inputs 2g and 2g + 1.
  static constexpr int kFragments = kMostGroups * 2 * kPanels;
  __device__ static int fragment(int group, int half, int panel) {
    return (group * 2 + half) * kPanels + panel;
  }

  __device__ auto sums() {
    return [this](int pair, int j) -> float& { return gradients_[pair / 2].values[2 * j + pair % 2]; };
  }

  struct Place {
    const Dense& layer;
    int warp;

    __device__ int operator()(int pair) const {
      const int halves = pair / 2 / kPanels;
      return place_of(layer, first_unit_of(pair / 2 % kPanels) + 2 * lane_t() + pair % 2,
                      first_input(warp, halves / 2, halves % 2) + 2 * lane_g());
    }
  };

  // The weights lie as their gradient arrives, [input][unit]. The forward GEMM wants [unit][input], in 16
  // bits.
  __device__ FragmentB as_operand(int f, float scale) const {
    const Pair& even_unit = owned_.weights[2 * f];
    const Pair& odd_unit = owned_.weights[2 * f + 1];
    return {cuda::movmatrix(to_word<T>({even_unit[0] * scale, odd_unit[0] * scale})),
            cuda::movmatrix(to_word<T>({even_unit[1] * scale, odd_unit[1] * scale}))};
  }

  template <class Inputs>
  __device__ void forward(const Inputs& inputs, ByRows<PartialTile> partials) const {
    FragmentB weights[kFragments];
    const float scale = ByteScales<T>{inputs.plan}.operand();
#pragma unroll
    for (int f = 0; f < Inputs::kGroups * 2 * kPanels; ++f) weights[f] = as_operand(f, scale);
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
  __device__ static void forward_tiles(const Inputs& inputs, const FragmentB (&weights)[kFragments],
                                       int first_tile, ByRows<PartialTile> partials) {
    Accumulator sums[kTiles][kPanels] = {};
    typename Inputs::template Group<false> loaded[2][kTiles];
    const auto load_group = [&](int group) {
#pragma unroll
      for (int i = 0; i < kTiles; ++i) loaded[group % 2][i].load(inputs.row_in(first_tile + i), group);
    };
    if (Inputs::kGroups > 0) load_group(0);
#pragma unroll
    for (int group = 0; group < Inputs::kGroups; ++group) {
      if (group + 1 < Inputs::kGroups) load_group(group + 1);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (!inputs.has(group, half)) continue;
#pragma unroll
        for (int i = 0; i < kTiles; ++i) {
          const FragmentA x = loaded[group % 2][i].half(half);
#pragma unroll
          for (int p = 0; p < kPanels; ++p) mma<T>(sums[i][p], x, weights[fragment(group, half, p)]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
#pragma unroll
      for (int p = 0; p < kPanels; ++p) {
#pragma unroll
        for (float& sum : sums[i][p].values) sum *= ByteScales<T>{inputs.plan}.partial();
        if (first_tile + i < inputs.plan.tiles)
          (partials[first_tile + i] + p).own() = sums[i][p].template packed<T>();
      }
    }
  }

  // Each group's registers are loaded for the next tile as soon as this one has used them.
  template <class Inputs>
  __device__ void add_gradient(const Inputs& inputs, ByRows<SharedTile> gradients) {
    const int tiles = inputs.plan.tiles;
    typename Inputs::template Group<true> loaded[kMostGroups];
    FragmentBPair next_dz = load_b_transposed(thread_.rows_of(gradients[0]));
#pragma unroll
    for (int group = 0; group < Inputs::kGroups; ++group) loaded[group].load(inputs.row_in(0), group);
#pragma unroll 2
    for (int next = 1; next <= tiles; ++next) {
      const FragmentBPair dz = next_dz;
      const RowAddress next_row = inputs.row_in(next);
      next_dz = load_b_transposed(thread_.rows_of(gradients[min(next, tiles - 1)]));
#pragma unroll
      for (int group = 0; group < Inputs::kGroups; ++group) {
        const FragmentA x[2] = {loaded[group].half(0), loaded[group].half(1)};
        loaded[group].load(next_row, group);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
#pragma unroll
          for (int p = 0; p < kPanels; ++p) {
            if (inputs.has(group, half)) mma<T>(gradients_[fragment(group, half, p)], x[half], dz[p]);
          }
        }
      }
    }
  }

  Thread thread_;
  Owned<T, 2 * kFragments> owned_;
  Accumulator gradients_[kFragments] = {};
};

}  // namespace nnladder::v4::cluster
