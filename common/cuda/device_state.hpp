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

  template <class Order>  // Layout, or anything with its pack and unpack
  void load(const State& state, const Order& order) const {
    upload(parameters, order.template pack<T>(state.parameters));
    if (first != nullptr) upload(first, order.template pack<T>(state.first_moment));
    if (second != nullptr) upload(second, order.template pack<T>(state.second_moment));
  }

  template <class Order>
  State state(const Order& order) const {
    return {order.unpack(download(parameters, count)), order.unpack(download(first, count)),
            order.unpack(download(second, count))};
  }
};

}  // namespace nnladder::cuda
