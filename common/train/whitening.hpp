// The first weights of a run, of which those of `whitenK` come from the data.
//
// Neighbouring pixels are nearly equal, so a picture's patches vary thousands of times more in some
// directions than in others, and a first convolution is slow to learn the faint ones. `whitenK` is a fixed
// convolution that gives every direction the same variance. The idea is from Page's "How to Train Your
// ResNet", by way of tysam-code's hlb-CIFAR10 and Jordan's airbench.
#pragma once

#include "common/train/job.hpp"

namespace nnladder {

// Does nothing unless the model starts with `whitenK`. Its filters become the eigenvectors of the patches'
// covariance, each over the root of its eigenvalue, and then the same negated, so that an activation loses
// nothing. Its biases take the patches' mean away. The result depends on the data alone.
void fit_whitening(const Model& model, const Dataset& data, std::vector<double>& parameters);

State initial_state(const Job& job, std::uint64_t seed, int threads = 0);

}  // namespace nnladder
