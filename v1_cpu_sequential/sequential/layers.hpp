// v1.sequential: every layer as the plain loops of its definition, for one sample, in PyTorch's layouts.
// In FP64 this is the reference for every other stage, so it is written to be checked by eye.
//
// x is a layer's input and y its output; dx and dy are the loss's derivatives by them. A backward
// function adds to the parameter gradients dw and db, and to dx unless that is null. b and db are null in a
// layer without biases.
#pragma once

#include <algorithm>

#include "common/model/batch_norm.hpp"
#include "common/model/model.hpp"

namespace nnladder::v1 {

template <class T>
void dense_forward(const Layer& layer, const T* w, const T* b, const T* x, T* y) {
  for (int o = 0; o < layer.out.channels; ++o) {
    T sum = b != nullptr ? b[o] : 0;
    for (int i = 0; i < layer.fan_in; ++i) sum += w[o * layer.fan_in + i] * x[i];
    y[o] = sum;
  }
}

template <class T>
void dense_backward(const Layer& layer, const T* w, const T* x, const T* dy, T* dw, T* db, T* dx) {
  for (int o = 0; o < layer.out.channels; ++o) {
    if (db != nullptr) db[o] += dy[o];
    for (int i = 0; i < layer.fan_in; ++i) dw[o * layer.fan_in + i] += dy[o] * x[i];
    if (dx == nullptr) continue;
    for (int i = 0; i < layer.fan_in; ++i) dx[i] += dy[o] * w[o * layer.fan_in + i];
  }
}

inline int channel_of(const Layer& layer, int output) {
  return output / (layer.out.height * layer.out.width);
}

// Calls visit(input index, weight index) for each term of a convolution's output. Terms that fall on
// the padding are zero and are left out.
template <class Visit>
void for_each_term(const Layer& layer, int output, Visit visit) {
  const int top = output / layer.out.width % layer.out.height * layer.stride - layer.padding;
  const int left = output % layer.out.width * layer.stride - layer.padding;
  int weight = channel_of(layer, output) * layer.fan_in;
  for (int c = 0; c < layer.in.channels; ++c) {
    for (int row = top; row < top + layer.kernel; ++row) {
      for (int column = left; column < left + layer.kernel; ++column, ++weight) {
        if (row < 0 || row >= layer.in.height || column < 0 || column >= layer.in.width) continue;
        visit((c * layer.in.height + row) * layer.in.width + column, weight);
      }
    }
  }
}

template <class T>
void conv_forward(const Layer& layer, const T* w, const T* b, const T* x, T* y) {
  for (int o = 0; o < layer.out.size(); ++o) {
    T sum = b != nullptr ? b[channel_of(layer, o)] : 0;
    for_each_term(layer, o, [&](int input, int weight) { sum += w[weight] * x[input]; });
    y[o] = sum;
  }
}

template <class T>
void conv_backward(const Layer& layer, const T* w, const T* x, const T* dy, T* dw, T* db, T* dx) {
  for (int o = 0; o < layer.out.size(); ++o) {
    if (db != nullptr) db[channel_of(layer, o)] += dy[o];
    for_each_term(layer, o, [&](int input, int weight) {
      dw[weight] += dy[o] * x[input];
      if (dx != nullptr) dx[input] += dy[o] * w[weight];
    });
  }
}

// Calls visit(input index) for each input in a pool's window, in reading order.
template <class Visit>
void for_each_in_window(const Layer& layer, int output, Visit visit) {
  const int height = window_side(layer.kernel, layer.in.height);
  const int width = window_side(layer.kernel, layer.in.width);
  const int top = output / layer.out.width % layer.out.height * height;
  const int left = output % layer.out.width * width;
  for (int row = top; row < top + height; ++row) {
    for (int column = left; column < left + width; ++column)
      visit((channel_of(layer, output) * layer.in.height + row) * layer.in.width + column);
  }
}

inline int window_size(const Layer& layer) {
  return window_side(layer.kernel, layer.in.height) * window_side(layer.kernel, layer.in.width);
}

// The index of the input that a max pool's output takes.
template <class T>
int pool_argmax(const Layer& layer, const T* x, int output) {
  int argmax = -1;
  for_each_in_window(layer, output, [&](int input) {
    if (argmax < 0 || beats(x[input], x[argmax])) argmax = input;
  });
  return argmax;
}

// As for inference. Dropout then changes nothing, and a residual's sum is left to the caller.
template <class T>
void forward(const Layer& layer, const T* parameters, const T* x, T* y) {
  const T* w = parameters + layer.weights;
  const T* b = layer.has_biases ? parameters + layer.biases : nullptr;
  switch (layer.kind) {
    case LayerKind::kDense:
      return dense_forward(layer, w, b, x, y);
    case LayerKind::kConv:
      return conv_forward(layer, w, b, x, y);
    case LayerKind::kPool:
      for (int o = 0; o < layer.out.size(); ++o) y[o] = x[pool_argmax(layer, x, o)];
      return;
    case LayerKind::kAveragePool:
      std::fill_n(y, layer.out.size(), 0);
      for (int o = 0; o < layer.out.size(); ++o)
        for_each_in_window(layer, o, [&](int input) { y[o] += x[input] / window_size(layer); });
      return;
    case LayerKind::kActivation:
      for (int o = 0; o < layer.out.size(); ++o) y[o] = activate(layer.activation, x[o]);
      return;
    case LayerKind::kGated:
      for (int o = 0; o < layer.out.size(); ++o) y[o] = gated(layer.gate, x[o]).value;
      return;
    case LayerKind::kSoftmax:
      return softmax(x, y, layer.out.size());
    case LayerKind::kBatchNorm:
      for (int o = 0; o < layer.out.size(); ++o) {
        const auto [scale, shift] = Affine<T>::for_inference({w, layer.out.channels}, channel_of(layer, o));
        y[o] = scale * x[o] + shift;
      }
      return;
    default:
      std::copy_n(x, layer.out.size(), y);
  }
}

// dx starts at zero. Batch norm's is in batch_norm.hpp, and dropout's mask is left to the caller.
template <class T>
void backward(const Layer& layer, const T* parameters, const T* x, const T* y, const T* dy, T* gradients,
              T* dx) {
  const T* w = parameters + layer.weights;
  T* db = layer.has_biases ? gradients + layer.biases : nullptr;
  switch (layer.kind) {
    case LayerKind::kDense:
      return dense_backward(layer, w, x, dy, gradients + layer.weights, db, dx);
    case LayerKind::kConv:
      return conv_backward(layer, w, x, dy, gradients + layer.weights, db, dx);
    case LayerKind::kPool:
      for (int o = 0; o < layer.out.size(); ++o) dx[pool_argmax(layer, x, o)] = dy[o];
      return;
    case LayerKind::kAveragePool:
      for (int o = 0; o < layer.out.size(); ++o)
        for_each_in_window(layer, o, [&](int input) { dx[input] = dy[o] / window_size(layer); });
      return;
    case LayerKind::kActivation:
      for (int o = 0; o < layer.out.size(); ++o) dx[o] = dy[o] * derivative(layer.activation, y[o]);
      return;
    case LayerKind::kGated:
      for (int o = 0; o < layer.out.size(); ++o) dx[o] = dy[o] * gated(layer.gate, x[o]).derivative;
      return;
    case LayerKind::kSoftmax:
      return softmax_backward(y, dy, dx, layer.out.size());
    default:
      std::copy_n(dy, layer.out.size(), dx);
  }
}

}  // namespace nnladder::v1
