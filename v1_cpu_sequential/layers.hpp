// v1.sequential: every layer as the plain loops of its definition, for one sample, in PyTorch's layouts.
// In FP64 this is the reference for every other stage, so it is written to be checked by eye.
//
// x is a layer's input and y its output; dx and dy are the loss's derivatives by them. A backward
// function adds to the parameter gradients dw and db, and to dx unless that is null.
#pragma once

#include "common/model/model.hpp"

namespace nnladder::v1 {

template <class T>
void dense_forward(const Layer& layer, const T* w, const T* b, const T* x, T* y) {
  for (int o = 0; o < layer.out.channels; ++o) {
    T sum = b[o];
    for (int i = 0; i < layer.fan_in; ++i) sum += w[o * layer.fan_in + i] * x[i];
    y[o] = sum;
  }
}

template <class T>
void dense_backward(const Layer& layer, const T* w, const T* x, const T* dy, T* dw, T* db, T* dx) {
  for (int o = 0; o < layer.out.channels; ++o) {
    db[o] += dy[o];
    for (int i = 0; i < layer.fan_in; ++i) dw[o * layer.fan_in + i] += dy[o] * x[i];
    if (dx == nullptr) continue;
    for (int i = 0; i < layer.fan_in; ++i) dx[i] += dy[o] * w[o * layer.fan_in + i];
  }
}

// Calls visit(input index, weight index) for each term of a convolution's output. Terms that fall on
// the padding are zero and are left out.
template <class Visit>
void for_each_term(const Layer& layer, int output, Visit visit) {
  const int filter = output / (layer.out.height * layer.out.width);
  const int top = output / layer.out.width % layer.out.height * layer.stride - layer.padding;
  const int left = output % layer.out.width * layer.stride - layer.padding;
  int weight = filter * layer.fan_in;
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
    T sum = b[o / (layer.out.height * layer.out.width)];
    for_each_term(layer, o, [&](int input, int weight) { sum += w[weight] * x[input]; });
    y[o] = sum;
  }
}

template <class T>
void conv_backward(const Layer& layer, const T* w, const T* x, const T* dy, T* dw, T* db, T* dx) {
  for (int o = 0; o < layer.out.size(); ++o) {
    db[o / (layer.out.height * layer.out.width)] += dy[o];
    for_each_term(layer, o, [&](int input, int weight) {
      dw[weight] += dy[o] * x[input];
      if (dx != nullptr) dx[input] += dy[o] * w[weight];
    });
  }
}

// The index of the input that a pool's output takes.
template <class T>
int pool_argmax(const Layer& layer, const T* x, int output) {
  const int c = output / (layer.out.height * layer.out.width);
  const int top = output / layer.out.width % layer.out.height * layer.kernel;
  const int left = output % layer.out.width * layer.kernel;
  int argmax = (c * layer.in.height + top) * layer.in.width + left;
  for (int row = top; row < top + layer.kernel; ++row) {
    for (int column = left; column < left + layer.kernel; ++column) {
      const int input = (c * layer.in.height + row) * layer.in.width + column;
      if (beats(x[input], x[argmax])) argmax = input;
    }
  }
  return argmax;
}

template <class T>
void forward(const Layer& layer, const T* parameters, const T* x, T* y) {
  switch (layer.kind) {
    case LayerKind::kDense:
      return dense_forward(layer, parameters + layer.weights, parameters + layer.biases, x, y);
    case LayerKind::kConv:
      return conv_forward(layer, parameters + layer.weights, parameters + layer.biases, x, y);
    case LayerKind::kPool:
      for (int o = 0; o < layer.out.size(); ++o) y[o] = x[pool_argmax(layer, x, o)];
      return;
    case LayerKind::kActivation:
      for (int o = 0; o < layer.out.size(); ++o) y[o] = activate(layer.activation, x[o]);
      return;
    case LayerKind::kSoftmax:
      return softmax(x, y, layer.out.size());
  }
}

// dx starts at zero.
template <class T>
void backward(const Layer& layer, const T* parameters, const T* x, const T* y, const T* dy, T* gradients,
              T* dx) {
  const T* w = parameters + layer.weights;
  switch (layer.kind) {
    case LayerKind::kDense:
      return dense_backward(layer, w, x, dy, gradients + layer.weights, gradients + layer.biases, dx);
    case LayerKind::kConv:
      return conv_backward(layer, w, x, dy, gradients + layer.weights, gradients + layer.biases, dx);
    case LayerKind::kPool:
      for (int o = 0; o < layer.out.size(); ++o) dx[pool_argmax(layer, x, o)] = dy[o];
      return;
    case LayerKind::kActivation:
      for (int o = 0; o < layer.out.size(); ++o) dx[o] = dy[o] * derivative(layer.activation, y[o]);
      return;
    case LayerKind::kSoftmax:
      return softmax_backward(y, dy, dx, layer.out.size());
  }
}

}  // namespace nnladder::v1
