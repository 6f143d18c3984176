// Kernels that measure the card and not a network.
#pragma once

#include "common/cuda/device.hpp"

namespace nnladder::cuda {

void launch_empty(cudaStream_t stream);

// Keeps the stream busy for about 50 µs, so that the host can enqueue what follows before it is due.
void stall(cudaStream_t stream);

// The GPU's time for what `submit` enqueues, with that of two event records. The median of five.
double seconds_on_gpu(cudaStream_t stream, const std::function<void()>& submit);

// A second: of fused multiply-adds for FP64 and FP32, and of mma.sync for the others.
double peak_flops(const Device& device, Precision precision, cudaStream_t stream);

// Read plus written a second, copying more than any cache holds.
double peak_bytes(cudaStream_t stream);

// What one more empty kernel adds to a stream that is never waiting for the host.
double launch_seconds(cudaStream_t stream);

}  // namespace nnladder::cuda
