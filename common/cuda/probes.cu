#include <algorithm>
#include <array>

#include "common/cuda/launch.cuh"
#include "common/cuda/probes.hpp"
#include "common/cuda/tensor_cores.cuh"

namespace nnladder::cuda {
namespace {

constexpr int kChains = 8;       // independent sums a thread, which hide each instruction's latency
constexpr int kRoundsPerSm = 8;  // a larger card runs longer, so that the launch stays negligible

__global__ void empty_kernel() {}

__global__ void stall_kernel(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

// Each thread stores its sum, so that the compiler cannot drop the loop.
template <class T>
__global__ void multiply_add_kernel(int rounds, float* sums) {
  const T factor = T(0.5) + T(threadIdx.x) / 1024;
  T chains[kChains];
#pragma unroll
  for (int i = 0; i < kChains; ++i) chains[i] = i;
#pragma unroll 16
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * factor + factor;
  }
  T sum = 0;
#pragma unroll
  for (int i = 0; i < kChains; ++i) sum += chains[i];
  sums[thread_index()] = static_cast<float>(sum);
}

template <class Cores>
__global__ void mma_kernel([[maybe_unused]] int rounds, [[maybe_unused]] float* sums) {
  if constexpr (Cores::kCompiled) {
    // Small numbers in every format. Zeros would draw less power, and so might run at a higher clock.
    const std::uint32_t x = 0x3c003c00U | (threadIdx.x * 0x9e3779b9U & 0x807f807fU);
    const std::uint32_t a[4] = {x, x ^ 0x00550055U, x ^ 0x80338033U, x ^ 0x000f000fU};
    float chains[kChains][4];
#pragma unroll
    for (int i = 0; i < 4 * kChains; ++i) chains[i / 4][i % 4] = static_cast<float>(i);
#pragma unroll 4
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
      for (int i = 0; i < kChains; ++i) Cores::Mma::add(chains[i], a, a[1], a[2]);
    }
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 4 * kChains; ++i) sum += chains[i / 4][i % 4];
    sums[thread_index()] = sum;
  }
}

}  // namespace

void launch_empty(cudaStream_t stream) { launch({"empty"}, empty_kernel, {1, 1, stream}); }

void stall(cudaStream_t stream) { launch({"stall"}, stall_kernel, {1, 1, stream}, 100'000LL); }

double seconds_on_gpu(cudaStream_t stream, const std::function<void()>& submit) {
  const Event start(Event::kTimed);
  const Event end(Event::kTimed);
  std::array<double, 5> seconds{};
  for (double& one : seconds) {
    stall(stream);
    start.record(stream);
    submit();
    end.record(stream);
    one = end.seconds_since(start);
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

double peak_flops(const Device& device, Precision precision, cudaStream_t stream) {
  struct Loop {
    void (*kernel)(int, float*);
    int flops;  // of one instruction, a thread
  };
  const Loop loops[] = {
      {multiply_add_kernel<double>, 2},
      {multiply_add_kernel<float>, 2},
      {mma_kernel<Ampere<float>>, 2 * 16 * 8 * 8 / kWarp},
      {mma_kernel<Ampere<Bf16>>, 2 * 16 * 8 * 16 / kWarp},
      {device.has_ampere() ? mma_kernel<Ampere<Fp16>> : mma_kernel<Turing>, 2 * 16 * 8 * 16 / kWarp}};
  const Loop& loop = loops[static_cast<int>(precision)];
  const int threads = device.sm_count * 4 * kBlock;
  const int rounds = (loop.flops == 2 ? 8 : 1) * kRoundsPerSm * device.sm_count;
  DeviceMemory memory;
  auto* sums = memory.zeros<float>(threads);
  memory.confirm();
  const auto run = [&] { launch({"peak"}, loop.kernel, one_thread_each(threads, stream), rounds, sums); };
  return 1.0 * threads * rounds * kChains * loop.flops / seconds_on_gpu(stream, run);
}

double peak_bytes(cudaStream_t stream) {
  const std::size_t bytes = std::min<std::size_t>(1U << 30U, free_memory() / 16);
  DeviceMemory memory;
  auto* both = memory.zeros<char>(2 * bytes);
  memory.confirm();
  const auto copy = [&] { copy_async(both + bytes, both, bytes, stream); };
  for (int i = 0; i < 20; ++i) copy();  // warms up
  return 2.0 * bytes / seconds_on_gpu(stream, copy);
}

double launch_seconds(cudaStream_t stream) {
  constexpr int kMore = 4;  // few enough for the host to enqueue during one stall
  const auto of = [&](int launches) {
    return seconds_on_gpu(stream, [&] {
      for (int i = 0; i < launches; ++i) launch_empty(stream);
    });
  };
  return std::max(of(1 + kMore) - of(1), 0.0) / kMore;
}

}  // namespace nnladder::cuda
