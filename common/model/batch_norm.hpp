// PyTorch's batch norm, with its defaults. In training, each channel is standardized by the batch's own mean
// and variance; otherwise by running averages of those.
#pragma once

#include <cmath>

#include "common/portable.hpp"

namespace nnladder {

// A layer's parameters: four arrays with a value for each channel, one behind the other.
template <class T>
struct NormParameters {
  T* weights;
  T* biases;
  T* running_means;
  T* running_variances;

  NNL_HOST_DEVICE NormParameters(T* first, int pitch)
      : weights(first),
        biases(first + pitch),
        running_means(biases + pitch),
        running_variances(running_means + pitch) {}

  // `variance` is the batch's, of `count` values. The running one is kept unbiased.
  NNL_HOST_DEVICE void move_toward(int channel, T mean, T variance, T count) const {
    const auto momentum = static_cast<T>(0.1);
    running_means[channel] += momentum * (mean - running_means[channel]);
    running_variances[channel] += momentum * (variance * count / (count - 1) - running_variances[channel]);
  }
};

template <class T>
NNL_HOST_DEVICE T inverse_deviation(T variance) {
  return 1 / std::sqrt(variance + static_cast<T>(1e-5));
}

// y = scale * x + shift, for one channel.
template <class T>
struct Affine {
  T scale;
  T shift;

  NNL_HOST_DEVICE static Affine normalizing(T weight, T bias, T mean, T variance) {
    const T scale = weight * inverse_deviation(variance);
    return {scale, bias - mean * scale};
  }
  NNL_HOST_DEVICE static Affine for_inference(const NormParameters<const T>& norm, int channel) {
    return normalizing(norm.weights[channel], norm.biases[channel], norm.running_means[channel],
                       norm.running_variances[channel]);
  }
};

}  // namespace nnladder
