// v1.sequential's batch norm in training. It is the one layer that needs the whole batch: x is
// [sample][channel][pixel].
#pragma once

#include "common/model/batch_norm.hpp"
#include "common/model/model.hpp"

namespace nnladder::v1 {

// The values of one channel in a batch, with their mean and variance.
template <class T>
struct Channel {
  const Shape& shape;
  int index;
  int rows;
  T count = static_cast<T>(rows) * shape.height * shape.width;
  T mean = 0;
  T variance = 0;

  Channel(const Layer& layer, int channel, int batch_rows, const T* x)
      : shape(layer.in), index(channel), rows(batch_rows) {
    mean = sum([&](std::size_t i) { return x[i]; }) / count;
    variance = sum([&](std::size_t i) { return (x[i] - mean) * (x[i] - mean); }) / count;
  }

  T standardized(T x) const { return (x - mean) * inverse_deviation(variance); }

  template <class Visit>
  void for_each(const Visit& visit) const {
    const std::size_t pixels = shape.size() / shape.channels;
    for (std::size_t row = 0; row < static_cast<std::size_t>(rows); ++row) {
      for (std::size_t pixel = 0; pixel < pixels; ++pixel) visit(row * shape.size() + index * pixels + pixel);
    }
  }

  // In FP32, a million terms would lose the small ones.
  template <class Term>
  T sum(const Term& term) const {
    double total = 0;
    for_each([&](std::size_t i) { total += term(i); });
    return static_cast<T>(total);
  }
};

// It also moves the running statistics.
template <class T>
void batch_norm_forward(const Layer& layer, T* parameters, int rows, const T* x, T* y) {
  const NormParameters<T> norm(parameters + layer.weights, layer.in.channels);
  for (int c = 0; c < layer.in.channels; ++c) {
    const Channel<T> channel(layer, c, rows, x);
    channel.for_each(
        [&](std::size_t i) { y[i] = norm.weights[c] * channel.standardized(x[i]) + norm.biases[c]; });
    norm.move_toward(c, channel.mean, channel.variance, channel.count);
  }
}

// Each input also acts through the mean and the variance, which is where the two subtracted terms come from.
template <class T>
void batch_norm_backward(const Layer& layer, const T* parameters, int rows, const T* x, const T* dy,
                         T* gradients, T* dx) {
  for (int c = 0; c < layer.in.channels; ++c) {
    const Channel<T> channel(layer, c, rows, x);
    const T db = channel.sum([&](std::size_t i) { return dy[i]; });
    const T dw = channel.sum([&](std::size_t i) { return dy[i] * channel.standardized(x[i]); });
    gradients[layer.weights + c] = dw;
    gradients[layer.biases + c] = db;
    const T scale = parameters[layer.weights + c] * inverse_deviation(channel.variance);
    channel.for_each([&](std::size_t i) {
      dx[i] = scale * (dy[i] - db / channel.count - channel.standardized(x[i]) * dw / channel.count);
    });
  }
}

}  // namespace nnladder::v1
