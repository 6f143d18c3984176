// v2.naive
// Bottleneck: v1 computes one number at a time.
// Remedy:     v1's outer loops become threads: one thread an output, for one sample, in PyTorch's layouts.
// Benchmark:  epoch/mlp:128/v2.naive
//
// x is a layer's input and y its output; dx and dy are the loss's derivatives by them. `parameters` and
// `gradients` are the whole model's. No two threads write the same place, so nothing needs an atomic.
#pragma once

#include "common/cuda/launch.cuh"
#include "common/model/model.hpp"
#include "common/train/optimizer.hpp"

namespace nnladder::v2 {

using cuda::thread_index;

struct Place {
  int channel;
  int y;
  int x;
};

__device__ inline Place place_of(int index, const Shape& shape) {
  return {index / (shape.height * shape.width), index / shape.width % shape.height, index % shape.width};
}

// Zero outside the image, where the padding is.
template <class T>
__device__ T value_at(const T* image, const Shape& shape, int channel, int y, int x) {
  const bool inside = y >= 0 && y < shape.height && x >= 0 && x < shape.width;
  return inside ? image[(channel * shape.height + y) * shape.width + x] : 0;
}

// A thread owns one output.
template <class T>
__global__ void dense_forward(Layer layer, const T* parameters, const T* x, T* y) {
  const int o = thread_index();
  if (o >= layer.out.size()) return;
  const T* w = parameters + layer.weights + o * layer.fan_in;
  T sum = parameters[layer.biases + o];
  for (int i = 0; i < layer.fan_in; ++i) sum += w[i] * x[i];
  y[o] = sum;
}

// A thread owns one input.
template <class T>
__global__ void dense_backward(Layer layer, const T* parameters, const T* dy, T* dx) {
  const int i = thread_index();
  if (i >= layer.fan_in) return;
  T sum = 0;
  for (int o = 0; o < layer.out.size(); ++o) sum += parameters[layer.weights + o * layer.fan_in + i] * dy[o];
  dx[i] = sum;
}

// A thread owns one weight. The owner of a row's first weight also owns its bias.
template <class T>
__global__ void dense_gradient(Layer layer, const T* x, const T* dy, T* gradients) {
  const int o = thread_index() / layer.fan_in;
  const int i = thread_index() % layer.fan_in;
  if (o >= layer.out.size()) return;
  gradients[layer.weights + thread_index()] += dy[o] * x[i];
  if (i == 0) gradients[layer.biases + o] += dy[o];
}

// A thread owns one output.
template <class T>
__global__ void conv_forward(Layer layer, const T* parameters, const T* x, T* y) {
  if (thread_index() >= layer.out.size()) return;
  const Place out = place_of(thread_index(), layer.out);
  const T* w = parameters + layer.weights + out.channel * layer.fan_in;
  T sum = parameters[layer.biases + out.channel];
  for (int c = 0; c < layer.in.channels; ++c) {
    for (int ky = 0; ky < layer.kernel; ++ky) {
      for (int kx = 0; kx < layer.kernel; ++kx) {
        sum += *w++ * value_at(x, layer.in, c, out.y * layer.stride - layer.padding + ky,
                               out.x * layer.stride - layer.padding + kx);
      }
    }
  }
  y[thread_index()] = sum;
}

// A thread owns one input, and visits each output that it went into.
template <class T>
__global__ void conv_backward(Layer layer, const T* parameters, const T* dy, T* dx) {
  if (thread_index() >= layer.in.size()) return;
  const Place in = place_of(thread_index(), layer.in);
  T sum = 0;
  for (int ky = 0; ky < layer.kernel; ++ky) {
    for (int kx = 0; kx < layer.kernel; ++kx) {
      const int top = in.y + layer.padding - ky;
      const int left = in.x + layer.padding - kx;
      if (top % layer.stride != 0 || left % layer.stride != 0) continue;
      const T* w = parameters + layer.weights + (in.channel * layer.kernel + ky) * layer.kernel + kx;
      for (int o = 0; o < layer.out.channels; ++o) {
        sum += w[o * layer.fan_in] * value_at(dy, layer.out, o, top / layer.stride, left / layer.stride);
      }
    }
  }
  dx[thread_index()] = sum;
}

// A thread owns one weight. The owner of a filter's first weight also owns its bias.
template <class T>
__global__ void conv_gradient(Layer layer, const T* x, const T* dy, T* gradients) {
  const int o = thread_index() / layer.fan_in;
  if (o >= layer.out.channels) return;
  const Place tap = place_of(thread_index() % layer.fan_in, {layer.in.channels, layer.kernel, layer.kernel});
  T weight_sum = 0;
  T bias_sum = 0;
  for (int row = 0; row < layer.out.height; ++row) {
    for (int column = 0; column < layer.out.width; ++column) {
      const T gradient = dy[(o * layer.out.height + row) * layer.out.width + column];
      weight_sum += gradient * value_at(x, layer.in, tap.channel, row * layer.stride - layer.padding + tap.y,
                                        column * layer.stride - layer.padding + tap.x);
      bias_sum += gradient;
    }
  }
  gradients[layer.weights + thread_index()] += weight_sum;
  if (thread_index() % layer.fan_in == 0) gradients[layer.biases + o] += bias_sum;
}

// The index of the input that a pool's output takes.
template <class T>
__device__ int pool_argmax(const Layer& layer, const T* x, const Place& out) {
  const int corner =
      (out.channel * layer.in.height + out.y * layer.kernel) * layer.in.width + out.x * layer.kernel;
  int argmax = corner;
  for (int tap = 1; tap < layer.kernel * layer.kernel; ++tap) {
    const int input = corner + tap / layer.kernel * layer.in.width + tap % layer.kernel;
    if (beats(x[input], x[argmax])) argmax = input;
  }
  return argmax;
}

// A pool, an activation or softmax. A thread owns one output.
template <class T>
__global__ void plain_forward(Layer layer, const T* x, T* y) {
  const int o = thread_index();
  if (o >= layer.out.size()) return;
  if (layer.kind == LayerKind::kPool) y[o] = x[pool_argmax(layer, x, place_of(o, layer.out))];
  if (layer.kind == LayerKind::kActivation) y[o] = activate(layer.activation, x[o]);
  if (layer.kind == LayerKind::kSoftmax) y[o] = std::exp(x[o] - log_sum_exp(x, layer.in.size()));
}

// A thread owns one input.
template <class T>
__global__ void plain_backward(Layer layer, const T* x, const T* y, const T* dy, T* dx) {
  const int i = thread_index();
  if (i >= layer.in.size()) return;
  if (layer.kind == LayerKind::kPool) {
    const Place in = place_of(i, layer.in);
    const Place out{in.channel, in.y / layer.kernel, in.x / layer.kernel};
    const bool won = out.y < layer.out.height && out.x < layer.out.width && pool_argmax(layer, x, out) == i;
    dx[i] = won ? value_at(dy, layer.out, out.channel, out.y, out.x) : 0;
  } else if (layer.kind == LayerKind::kActivation) {
    dx[i] = dy[i] * derivative(layer.activation, y[i]);
  } else {
    T mean = 0;
    for (int j = 0; j < layer.in.size(); ++j) mean += y[j] * dy[j];
    dx[i] = y[i] * (dy[i] - mean);
  }
}

// A thread owns one logit; the first also owns the score.
template <class T>
__global__ void loss_backward(Loss loss, const T* logits, const float* target, int outputs, int rows, T* dy,
                              Score* score) {
  const int i = thread_index();
  if (i >= outputs) return;
  dy[i] = logit_gradient(loss, logits[i], log_sum_exp(logits, outputs), target[i], outputs, rows);
  if (i == 0) *score = score_sample(loss, logits, target, outputs);
}

// A thread owns one parameter, and clears its gradient for the next batch.
template <class T>
__global__ void update(UpdateRule<T> rule, StepRates<T> rates, int count, T* gradients, T* parameters,
                       T* first, T* second) {
  const int i = thread_index();
  if (i >= count) return;
  rule.update(rates, gradients[i], i, parameters, first, second);
  gradients[i] = 0;
}

}  // namespace nnladder::v2
