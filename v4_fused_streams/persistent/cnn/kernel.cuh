#pragma once

#include "v4_fused_streams/persistent/cnn/task.cuh"

namespace nnladder::v4::cnn {

// Changes the master weights, their moments and the GEMMs' copy.
template <class T>
void train(const Task<T>& task, const Steps& steps, cuda::Gpu& gpu);

}  // namespace nnladder::v4::cnn
