// ceiling/...: the most that the card does a second. floor/...: the least that one hand-over takes.

#include "bench/harness.hpp"
#include "common/cuda/launch.cuh"
#include "common/cuda/probes.hpp"
#include "common/cuda/ptx/cluster.cuh"
#include "common/cuda/ptx/griddepcontrol.cuh"
#include "common/random.hpp"
#include "common/stopwatch.hpp"
#include "v4_fused_streams/gemm/cublas.hpp"

namespace nnladder::bench {
namespace {

using cuda::Stream;
constexpr int kRepetitions = 5;
constexpr int kMany = 500;

__global__ void dependent_kernel() { cuda::await_previous_kernel(); }

__global__ void cluster_barriers_kernel([[maybe_unused]] int count) {
#if NNL_HAS_CLUSTERS
  for (int i = 0; i < count; ++i) cuda::cluster_barrier();
#endif
}

void add_peak(const std::string& name, const char* unit, const std::function<double(const Stream&)>& rate) {
  add("ceiling/" + name, kRepetitions, [=](benchmark::State& state) {
    const Stopwatch stopwatch{};
    state.counters[unit] = rate(Stream());
    return stopwatch.seconds();
  });
}

// `all` returns the seconds of kMany.
void add_floor(const std::string& name, const std::function<double(const Stream&)>& all) {
  add("floor/" + name, kRepetitions, [=](benchmark::State&) {
    const Stream stream;
    all(stream);  // warms up
    return all(stream) / kMany;
  });
}

double library_flops(Precision precision, const Stream& stream) {
  constexpr int kSide = 8192;
  constexpr int kDepth = 2048;
  static const std::vector<std::uint32_t> kValues = [] {  // small random numbers, in every format
    std::vector<std::uint32_t> words(std::size_t{kSide} * kDepth);
    Random random(0);
    for (std::uint32_t& word : words) word = 0x3c003c00U | (random.next() & 0x807f807fU);
    return words;
  }();
  cuda::DeviceMemory memory;
  auto* operand = memory.zeros<std::uint32_t>(kValues.size());
  auto* sums = memory.zeros<float>(std::size_t{kSide} * kSide);
  const v4::Cublas cublas(precision, memory.uninitialized<std::byte>(v4::Cublas::kWorkspaceBytes));
  memory.confirm();
  cuda::upload(operand, kValues);
  const auto multiply = [&] {
    cublas.multiply({{operand, true}, {operand, true}, {sums, false}, kSide, kSide, kDepth}, stream);
  };
  return 2.0 * kSide * kSide * kDepth / cuda::seconds_on_gpu(stream, multiply);
}

double upload_bytes(bool pinned, const Stream& stream) {
  constexpr std::size_t kBytes = 16U << 20U;
  cuda::DeviceMemory memory;
  char* device = memory.zeros<char>(kBytes);
  memory.confirm();
  const std::vector<char> pageable(kBytes, 1);
  const cuda::PinnedMemory locked = cuda::allocate_pinned(kBytes);
  const void* from = pinned ? locked.get() : pageable.data();
  return kBytes / cuda::seconds_on_gpu(stream, [&] { cuda::copy_async(device, from, kBytes, stream); });
}

double launches(bool wait_for_each, const Stream& stream) {
  const Stopwatch stopwatch{};
  for (int i = 0; i < kMany; ++i) {
    cuda::launch_empty(stream);
    if (wait_for_each) stream.synchronize();
  }
  stream.synchronize();
  return stopwatch.seconds();
}

double graph_kernels(bool pdl, const Stream& stream) {
  const cuda::Graph graph(stream, [&] {
    for (int i = 0; i < kMany; ++i) cuda::launch({"dependent"}, dependent_kernel, {1, 1, stream, 0, pdl});
  });
  return cuda::seconds_on_gpu(stream, [&] { graph.launch(stream); });
}

double cluster_barriers(const Stream& stream) {
  return cuda::seconds_on_gpu(stream, [&] {
    cuda::launch({"barriers"}, cluster_barriers_kernel,
                 {.grid = 16, .block = cuda::kBlock, .stream = stream, .cluster = 16}, kMany);
  });
}

}  // namespace

void register_benchmarks() {
  for (const Precision precision :
       {Precision::kFp64, Precision::kFp32, Precision::kTf32, Precision::kBf16, Precision::kFp16}) {
    if (!cuda::gpu_obstacle(precision, 0).empty()) continue;
    const std::string name(name_of(precision));
    add_peak(name, "FLOP/s",
             [=](const Stream& stream) { return cuda::peak_flops(cuda::open_device(0), precision, stream); });
    if (precision != Precision::kFp64 && v4::cublas_obstacle().empty()) {
      add_peak("cublas-" + name, "FLOP/s", std::bind_front(library_flops, precision));
    }
  }
  if (!cuda::gpu_obstacle(Precision::kFp32, 0).empty()) return;
  add_peak("memory", "bytes/s", cuda::peak_bytes);
  add_peak("pageable-upload", "bytes/s", std::bind_front(upload_bytes, false));
  add_peak("pinned-upload", "bytes/s", std::bind_front(upload_bytes, true));
  add_floor("launch-and-wait", std::bind_front(launches, true));
  add_floor("launch", std::bind_front(launches, false));
  add_floor("kernel-in-graph", std::bind_front(graph_kernels, false));
  const cuda::Device device = cuda::open_device(0);
  if (device.has_pdl()) add_floor("early-kernel-in-graph", std::bind_front(graph_kernels, true));
  if (device.has_clusters) add_floor("cluster-barrier", cluster_barriers);
}

}  // namespace nnladder::bench
