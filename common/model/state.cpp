#include "common/model/state.hpp"

#include "common/random.hpp"

namespace nnladder {
namespace {

bool feeds_relu(const Model& model, std::size_t index) {
  for (std::size_t next = index + 1; next < model.layers.size(); ++next) {
    const Layer& layer = model.layers[next];
    if (layer.kind != LayerKind::kPool) return layer.activation == Activation::kRelu;
  }
  return false;
}

}  // namespace

State initial_state(const Model& model, Initialization method, std::uint64_t seed) {
  State state;
  state.parameters.resize(model.parameter_count);
  Random random(seed);
  for (std::size_t index = 0; index < model.layers.size(); ++index) {
    const Layer& layer = model.layers[index];
    if (!layer.has_parameters()) continue;
    const bool he =
        method == Initialization::kByActivation ? feeds_relu(model, index) : method == Initialization::kHe;
    const double fan_out = 1.0 * layer.out.channels * layer.kernel * layer.kernel;
    const double deviation = std::sqrt(2 / (layer.fan_in + (he ? 0 : fan_out)));
    for (std::size_t i = layer.weights; i < layer.biases; ++i) {
      state.parameters[i] = static_cast<float>(deviation * random.normal());
    }
  }
  return state;
}

}  // namespace nnladder
