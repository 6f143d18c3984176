// The FP32 master weights live in registers, in the layout in which the tensor cores deliver their gradient,
// so an update moves nothing. SGD's momentum needs no registers of its own: it waits in the gradient's
// accumulators, and the tensor cores add the next gradient to it.
#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/shared_memory.cuh"

namespace nnladder::v4::cluster {

// The offset in the Layout of a unit's weight for one input, or -1 beyond the layer's edge.
__device__ inline int place_of(const Dense& layer, int unit, int input) {
  return unit < layer.pitch && input < layer.depth ? layer.weights + unit * layer.depth + input : -1;
}

// kCount pairs of parameters that one thread owns. `place(i)` gives a pair's offset in the Layout, or -1 for
// one beyond the layer's edge, whose gradient must always be zero. `sum(i, j)` is the accumulator of pair i's
// value j, and `scale` times that is the gradient.
template <class T, int kCount>
struct Owned {
  Pair weights[kCount];

  template <class Place, class Sum>
  __device__ void load(const Task& task, const Place& place, const Sum& sum) {
    const auto pair = [&](const float* all, int i) {
      return all != nullptr && place(i) >= 0 ? cuda::load<2>(all + place(i)) : Pair{};
    };
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      weights[i] = pair(task.weights, i);
      const Pair momentum = pair(task.momenta, i);
      sum(i, 0) = momentum[0];
      sum(i, 1) = momentum[1];
    }
  }

  template <class Place, class Sum>
  __device__ void store(const Task& task, const Place& place, const Sum& sum) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (place(i) < 0) continue;
      cuda::store(task.weights + place(i), weights[i]);
      if (task.momenta != nullptr) cuda::store(task.momenta + place(i), Pair{sum(i, 0), sum(i, 1)});
    }
  }

  // `kept` is the share of the momentum that goes into this step's, times the loss scale.
  template <class Sum>
  __device__ static void begin_step(float kept, float scale, const Sum& sum) {
    const float factor = kept * __frcp_rn(scale);
#pragma unroll
    for (int i = 0; i < 2 * kCount; ++i) sum(i / 2, i % 2) *= factor;
  }

  template <class Sum>
  __device__ void update(const Task& task, const StepSettings& settings, float scale, const Sum& sum) {
    scale *= settings.inverse_scale<T>();
#pragma unroll
    for (int i = 0; i < 2 * kCount; ++i) {
      float& momentum = sum(i / 2, i % 2);
      float& weight = weights[i / 2][i % 2];
      momentum = fmaf(task.weight_decay, weight, momentum * scale);
      weight = fmaf(-settings.rates.rate, momentum, weight);
    }
  }
};

}  // namespace nnladder::v4::cluster
