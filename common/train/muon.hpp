// Muon (Jordan and others, 2024). A gradient is mostly a few strong directions, and SGD learns little from
// the rest. Muon takes SGD's step for a layer's weights as a matrix, and brings all its singular values near
// 1. That needs only GEMMs: each round of the Newton-Schulz iteration is
//
//   gram = x * x^T;   polynomial = kCubic * gram + kQuintic * gram * gram;   x = kLinear * x + polynomial * x
//
// The last layer, the biases and batch norm take plain SGD steps, at rates of their own.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "common/model/layout.hpp"
#include "common/train/optimizer.hpp"

namespace nnladder {

// The polynomial is that of Hiverge's CIFAR-10 record. It is steep at 0, so that three rounds are enough.
struct NewtonSchulz {
  static constexpr int kRounds = 3;
  static constexpr float kLinear = 3.4576F;
  static constexpr float kCubic = -4.7391F;
  static constexpr float kQuintic = 2.0843F;

  // What makes a matrix's norm 1, and so no singular value larger. Zeros stay zeros.
  template <class T>
  NNL_HOST_DEVICE static T first_factor(T squares) {
    return 1 / (std::sqrt(squares) + static_cast<T>(1e-12));
  }
};

// A run of parameters that Muon treats alike.
struct MuonPart {
  std::size_t offset;
  int rows;  // a layer's outputs
  int columns;
  bool is_orthogonalized;
  double gain;         // of the orthogonalized step, or else of the gradient
  double norm = 0;     // unless 0, what the matrix's norm is set to before each step
  bool decays = true;  // batch norm's weights learn too slowly to hold out against that

  NNL_HOST_DEVICE int size() const { return rows * columns; }

  // An SGD step for a parameter that is not orthogonalized.
  template <class T>
  NNL_HOST_DEVICE void step_plainly(UpdateRule<T> rule, const StepRates<T>& rates, T gradient, T& weight,
                                    T& velocity) const {
    T unused = 0;
    if (!decays) rule.coupled_decay = 0;
    rule.template apply<1>(rates, static_cast<T>(gain) * gradient, weight, velocity, unused);
  }

  // What a matrix's weights are multiplied by before its step. Where batch norm follows, their size does not
  // change the function, and holding it still keeps the rate's meaning.
  template <class T>
  NNL_HOST_DEVICE T kept(const UpdateRule<T>& rule, const StepRates<T>& rates, T squares) const {
    return norm > 0 ? static_cast<T>(norm) * NewtonSchulz::first_factor(squares)
                    : 1 - rates.rate * rule.coupled_decay;
  }
};

// All that is trained, in the model's flat order or in a layout.
std::vector<MuonPart> muon_parts(const Model& model, const Recipe& recipe);
std::vector<MuonPart> muon_parts(const Layout& layout, const Recipe& recipe);

// One part's step on the host. orthogonalize(x) runs the rounds on the part's direction, whose norm is 1, in
// place. It overwrites the gradient.
template <class T, class Orthogonalize>
void muon_step(const MuonPart& part, const UpdateRule<T>& rule, const StepRates<T>& rates, T* all_gradients,
               T* all_weights, T* all_velocities, const Orthogonalize& orthogonalize) {
  const std::span<T> x(all_gradients + part.offset, part.size());
  T* weights = all_weights + part.offset;
  T* velocities = all_velocities + part.offset;
  if (!part.is_orthogonalized) {
    for (int i = 0; i < part.size(); ++i) part.step_plainly(rule, rates, x[i], weights[i], velocities[i]);
    return;
  }
  double x_squares = 0;
  double weight_squares = 0;
  for (int i = 0; i < part.size(); ++i) {
    x[i] = rule.direction(x[i], velocities[i]);
    x_squares += x[i] * x[i];
    weight_squares += weights[i] * weights[i];
  }
  const T factor = NewtonSchulz::first_factor(static_cast<T>(x_squares));
  for (T& value : x) value *= factor;
  orthogonalize(x);
  const T kept = part.kept(rule, rates, static_cast<T>(weight_squares));
  const T rate = rates.rate * static_cast<T>(part.gain);
  for (int i = 0; i < part.size(); ++i) weights[i] = kept * weights[i] - rate * x[i];
}

}  // namespace nnladder
