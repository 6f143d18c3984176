// The FP32 master weights live in registers, in the layout in which the tensor cores deliver their gradient,
// so an update moves nothing. SGD's momentum needs no registers of its own: it waits in the gradient's
// accumulators, and the tensor cores add the next gradient to it.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

// The offset in the Layout of a unit's weight for one input, or -1 beyond the layer's edge.
__device__ inline int offset_in(const DenseLayer& layer, int unit, int input) {
  return unit < layer.pitch && input < layer.depth ? layer.offset + unit * layer.depth + input : -1;
}

// kTiles tiles of parameters that one warp owns. Beyond the layer's edge, the gradient must always be zero.
template <class T, int kTiles, int kRows, int kColumns>
struct Owned {
  using Values = Sums<kRows, kColumns>;

  Values weights[kTiles];
  Values sums[kTiles] = {};  // `scale` times these is the gradient

  // Both take offset_of(tile, Place), as offset_in() gives it.
  template <class OffsetOf>
  __device__ void load(const Task& task, const OffsetOf& offset_of) {
    unrolled<kTiles>([&](int tile) {
      const auto in_tile = [&](Place at) { return offset_of(tile, at); };
      gather(weights[tile], task.weights, in_tile);
      if (task.momenta != nullptr) gather(sums[tile], task.momenta, in_tile);
    });
  }
  template <class OffsetOf>
  __device__ void store(const Task& task, const OffsetOf& offset_of) const {
    const int zero = static_cast<int>(cuda::worked_out(0U));  // or load()'s offsets would stay in registers
    unrolled<kTiles>([&](int tile) {
      const auto in_tile = [&](Place at) { return offset_of(tile, Place{at.row + zero, at.column}); };
      scatter(weights[tile], task.weights, in_tile);
      if (task.momenta != nullptr) scatter(sums[tile], task.momenta, in_tile);
    });
  }

  // `kept` is the share of the momentum that goes into this step's, times the loss scale.
  __device__ void begin_step(float kept, float scale) {
    const float factor = kept * __frcp_rn(scale);
    unrolled<kTiles>([&](int tile) { sums[tile] = sums[tile] * factor; });
  }

  __device__ void update(const Task& task, const StepSettings& settings, float scale) {
    scale *= settings.inverse_scale<T>();
    unrolled<kTiles * Values::kValues>([&](int i) {
      float& momentum = sums[i / Values::kValues][i % Values::kValues];
      float& weight = weights[i / Values::kValues][i % Values::kValues];
      momentum = fmaf(task.weight_decay, weight, momentum * scale);
      weight = fmaf(-settings.rates.rate, momentum, weight);
    });
  }
};

}  // namespace nnladder::v4::cluster
