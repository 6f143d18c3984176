#pragma once

#include <cstdint>
#include <vector>

#include "common/model/model.hpp"

namespace nnladder {

// Everything that training changes, in the model's flat order. Doubles hold any stage's values exactly.
struct State {
  std::vector<double> parameters;
  std::vector<double> first_moment;   // SGD's velocity or Adam's mean; empty means zero
  std::vector<double> second_moment;  // Adam's mean square; empty means zero
};

enum class Initialization : std::uint8_t { kByActivation, kHe, kXavier, kTorch, kDirac };

// Normal weights and zero biases. kByActivation is He before ReLU, GELU or SiLU, and Xavier otherwise; kTorch
// has the smaller variance of PyTorch's default. kDirac is like it, but a convolution's first filters pass
// their input on, and the last layer starts near zero. Batch norm starts as the identity. Every value is a
// float, so that FP32 and FP64 stages start from the same point.
State initial_state(const Model& model, Initialization method, std::uint64_t seed, int threads = 0);

}  // namespace nnladder
