// What a GPU stage can tell about its own kernels. common/cuda/event_profiler.cpp measures it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/model/layout.hpp"

namespace nnladder {

// What one launch or copy has to do.
struct Work {
  const char* name;
  double bytes = 0;              // the fewest: each input read once, and each output written once
  double flops = 0;              // of GEMMs, with their padding; other arithmetic is not counted
  std::array<int, 2> weights{};  // outputs and inputs of the layer, which tell same-named launches apart

  Work times(double count) const { return {name, count * bytes, count * flops, weights}; }
};

// Any of a layer's three GEMMs touches its inputs, its outputs and its weights.
inline Work gemm_work(const char* name, const PackedLayer& layer, double rows, double value_bytes) {
  const auto weights = static_cast<double>(layer.weight_count());
  return {name,
          value_bytes * (rows * (layer.in.size() + layer.out.size()) + weights),
          2 * rows * layer.out.pixels() * weights,
          {layer.out.channels, layer.depth}};
}

// All zero for a copy, and for a library's kernel.
struct KernelShape {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  int registers = 0;     // a thread
  int shared_bytes = 0;  // a block
  double occupancy = 0;  // the share of an SM's threads that such blocks can fill

  bool operator==(const KernelShape&) const = default;
};

struct Activity {
  Work work;
  KernelShape shape{};
  bool is_copy = false;
  int stream = 0;  // in order of appearance
  double start = 0;
  double seconds = 0;
};

// What the card reaches on loops that do nothing else.
struct Peaks {
  double flops = 0;           // a second, at the job's precision
  double bytes = 0;           // a second, read plus written, in main memory
  double launch_seconds = 0;  // from one empty kernel to the next, with both already enqueued
  int sm_count = 0;
};

enum class Timing : std::uint8_t {
  kAlone,     // each kernel has the card to itself and never waits for the host; `start` means nothing
  kTimeline,  // streams overlap as they do unwatched, and a duration may include waiting for the host
};

class Profiler {
 public:
  Profiler() = default;
  virtual ~Profiler() = default;
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  virtual Peaks peaks() const = 0;
  // Everything that `run` gives the GPU from this thread, in the order given.
  virtual std::vector<Activity> record(Timing timing, const std::function<void()>& run) = 0;
};

// The activities that did the same work in the same shape.
struct KernelRow {
  Activity typical;  // with the median time
  int calls = 0;

  std::string label() const;  // "dense_forward 128x784"
  double seconds() const { return calls * typical.seconds; }
  // The time that the peak throughputs allow, over the time taken.
  double share_of_roof(const Peaks& peaks) const;
  // "arithmetic", "memory", "latency", "few blocks", "on-chip traffic" or "transfer"; see docs/profiling.md.
  std::string bound(const Peaks& peaks) const;
};

// In order of first appearance.
std::vector<KernelRow> rows_of(std::span<const Activity> activities);

}  // namespace nnladder
