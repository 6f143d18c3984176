#include "common/model/state.hpp"

#include <algorithm>

#include "common/model/batch_norm.hpp"
#include "common/parallel.hpp"
#include "common/random.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kWeightsWorthThreads = 50'000;

bool feeds_relu(const Model& model, std::size_t index) {
  for (std::size_t next = index + 1; next < model.layers.size(); ++next) {
    const Layer& layer = model.layers[next];
    if (layer.kind == LayerKind::kActivation) return layer.activation == Activation::kRelu;
    if (layer.kind == LayerKind::kGated) return true;
    if (layer.is_gemm() || layer.kind == LayerKind::kSoftmax) return false;
  }
  return false;
}

double deviation_of(const Model& model, std::size_t index, Initialization method) {
  const Layer& layer = model.layers[index];
  const double of_torch = std::sqrt(1 / (3.0 * layer.fan_in));
  if (method == Initialization::kDirac && index == model.last_gemm())
    return std::min(of_torch, 3.0 / layer.fan_in);
  if (method == Initialization::kTorch || method == Initialization::kDirac) return of_torch;
  const bool he =
      method == Initialization::kByActivation ? feeds_relu(model, index) : method == Initialization::kHe;
  const double fan_out = 1.0 * layer.out.channels * layer.kernel * layer.kernel;
  return std::sqrt(2 / (layer.fan_in + (he ? 0 : fan_out)));
}

// As PyTorch's dirac_ sets them: filter i takes channel i's value under its centre.
void make_identity_filters(const Layer& layer, double* weights) {
  const int taps = layer.kernel * layer.kernel;
  const int centre = layer.kernel / 2 * (layer.kernel + 1);
  for (int i = 0; i < std::min(layer.in.channels, layer.out.channels); ++i, weights += layer.fan_in) {
    std::fill_n(weights, layer.fan_in, 0);
    weights[i * taps + centre] = 1;
  }
}

}  // namespace

State initial_state(const Model& model, Initialization method, std::uint64_t seed, int threads) {
  State state;
  state.parameters.resize(model.parameter_count);
  Random random(seed);
  for (std::size_t index = 0; index < model.layers.size(); ++index) {
    const Layer& layer = model.layers[index];
    if (layer.kind == LayerKind::kBatchNorm) {
      const NormParameters<double> norm(&state.parameters[layer.weights], layer.out.channels);
      for (double* ones : {norm.weights, norm.running_variances}) std::fill_n(ones, layer.out.channels, 1);
    }
    if (!layer.is_gemm()) continue;
    const double deviation = deviation_of(model, index, method);
    const std::size_t count = layer.biases - layer.weights;
    in_pieces(count, count > kWeightsWorthThreads, threads, [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i)
        state.parameters[layer.weights + i] =
            static_cast<float>(deviation * random.after_normals(i).normal());
    });
    random = random.after_normals(count);
    if (method == Initialization::kDirac && layer.kind == LayerKind::kConv && index != model.last_gemm())
      make_identity_filters(layer, &state.parameters[layer.weights]);
  }
  return state;
}

}  // namespace nnladder
