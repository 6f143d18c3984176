#pragma once

#include <memory>

#include "v4_fused_streams/network/op.cuh"

namespace nnladder::v4 {

// Ends each step with Muon's update, from the gradients that the other ops have left.
template <class T>
std::unique_ptr<Op<T>> muon_op(const Setup<T>& setup, const Recipe& recipe);

}  // namespace nnladder::v4
