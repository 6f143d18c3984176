// Whether one launch can train a CNN. plan.cu also deals its work to the blocks.
#pragma once

#include "common/cuda/device.hpp"
#include "common/train/job.hpp"

namespace nnladder::v4::cnn {

// For a job inside conv::limit. The others take their convolutions through network/conv_stack.cu, and the
// rest through v4.graph's kernels.
bool fits_one_launch(const Job& job, const cuda::Device& device);

}  // namespace nnladder::v4::cnn
