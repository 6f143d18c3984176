#pragma once

#include "common/cuda/runtime.hpp"
#include "common/model/layout.hpp"
#include "common/model/state.hpp"

namespace nnladder::cuda {

// A State in device memory. A moment that the optimizer lacks is null.
template <class T>
struct DeviceState {
  T* parameters;
  T* first;
  T* second;
  std::size_t count;

  DeviceState(std::size_t values, int moments, DeviceMemory& memory)
      : parameters(memory.zeros<T>(values)),
        first(memory.zeros<T>(moments >= 1 ? values : 0)),
        second(memory.zeros<T>(moments >= 2 ? values : 0)),
        count(values) {}
  // For SGD, in memory that is there already.
  DeviceState(T* weights, T* momentum, std::size_t values)
      : parameters(weights), first(momentum), second(nullptr), count(values) {}

  // Enqueues. Order is Layout, or anything with its pack and unpack.
  template <class Order>
  void load(const State& state, const Order& order, cudaStream_t stream) const {
    const auto send = [&](T* to, const std::vector<double>& values) {
      if (to == nullptr) return;
      if (values.empty()) return fill_async(to, 0, count * sizeof(T), stream);
      copy_inline(to, order.template pack<T>(values).data(), count * sizeof(T), stream);
    };
    send(parameters, state.parameters);
    send(first, state.first_moment);
    send(second, state.second_moment);
  }

  template <class Order>
  State state(const Order& order) const {
    return {order.unpack(download(parameters, count)), order.unpack(download(first, count)),
            order.unpack(download(second, count))};
  }
};

}  // namespace nnladder::cuda
