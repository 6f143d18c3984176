// The FP32 master weights live in registers, in the layout in which the tensor cores deliver their gradient,
// so an update moves nothing.
#pragma once

#include "v4_fused_streams/onchip/mlp/shared_memory.cuh"

namespace nnladder::v4::mlp {

// Where each layer's pairs start among a thread's kMostPairs.
constexpr int kFirstLayerSlot = 0;
constexpr int kSecondLayerSlot = 32;
constexpr int kLastLayerSlot = 40;
constexpr int kBiasSlot = 44;

// The offset in the Layout of a unit's weight for one input, or -1 beyond the layer's edge.
__device__ inline int place_of(const Dense& layer, int unit, int input) {
  return unit < layer.pitch && input < layer.depth ? layer.weights + unit * layer.depth + input : -1;
}

// kCount pairs of parameters that one thread owns, the first of which is its pair number kSlot. `place(i)`
// gives a pair's offset in the Layout, or -1 for one beyond the layer's edge, whose gradient must always be
// zero. The optimizer's state stays in L2, for the launch in an order that needs no address arithmetic.
template <class T, int kCount, int kSlot>
struct Owned {
  static_assert(kSlot + kCount <= kMostPairs);
  Pair weights[kCount];

  template <class Place>
  __device__ void load(const Task& task, const Place& place) {
    const cuda::DeviceState<float>& master = task.master;
    const auto pair = [&](const float* all, int i) {
      return place(i) >= 0 ? cuda::load<2>(all + place(i)) : Pair{};
    };
#pragma unroll
    for (int i = 0; i < kCount; ++i) weights[i] = pair(master.parameters, i);
    for (int which = 0; which < task.rule.moments; ++which) {
      for (int i = 0; i < kCount; ++i)
        moment(task, which, i) = pair(which == 0 ? master.first : master.second, i);
    }
  }

  template <class Place>
  __device__ void store(const Task& task, const Place& place) const {
    const cuda::DeviceState<float>& master = task.master;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (place(i) >= 0) cuda::store(master.parameters + place(i), weights[i]);
    }
    for (int which = 0; which < task.rule.moments; ++which) {
      for (int i = 0; i < kCount; ++i) {
        if (place(i) >= 0)
          cuda::store((which == 0 ? master.first : master.second) + place(i), moment(task, which, i));
      }
    }
  }

  // `gradient(i)` gives pair i's. The moments of several pairs are on their way at once.
  template <int kMoments, class Gradient>
  __device__ void update(const Task& task, const StepSettings& settings, const Gradient& gradient) {
    constexpr int kMostInFlight = kMoments == 2 ? 8 : 16;
    constexpr int kInFlight = kCount < kMostInFlight ? kCount : kMostInFlight;
    const float unscale = settings.inverse_scale<T>();
#pragma unroll
    for (int start = 0; start < kCount; start += kInFlight) {
      Pair moments[2][kInFlight] = {};
      for_each_moment<kMoments, kInFlight>(
          [&](int which, int i) { moments[which][i] = moment(task, which, start + i); });
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          task.rule.apply<kMoments>(settings.rates, gradient(start + i)[j] * unscale, weights[start + i][j],
                                    moments[0][i][j], moments[1][i][j]);
        }
      }
      for_each_moment<kMoments, kInFlight>(
          [&](int which, int i) { moment(task, which, start + i) = moments[which][i]; });
    }
  }

 private:
  template <int kMoments, int kPairs, class Visit>
  __device__ static void for_each_moment(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kMoments * kPairs; ++i) visit(i / kPairs, i % kPairs);
  }

  __device__ static Pair& moment(const Task& task, int which, int i) {
    return (reinterpret_cast<Pair*>(task.moments) +
            cuda::thread_index())[(which * kMostPairs + kSlot + i) * kBlocks * kThreads];
  }
};

}  // namespace nnladder::v4::mlp
