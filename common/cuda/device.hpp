#pragma once

#include <memory>
#include <string>

#include "common/cuda/runtime.hpp"
#include "common/train/engine.hpp"

namespace nnladder::cuda {

struct Device {
  int index = 0;
  int sm_count = 0;
  int shared_bytes = 0;  // the most that a block may have
  int most_grid_y = 0;   // blocks; only a grid's x may be as long as any index
  int fp32_lanes = 0;    // an SM
  // Of the code that this program runs on the card: 90 for Hopper. It is below the card's own if the program
  // was built for an older one.
  int architecture = 0;
  bool has_wgmma = false;  // both in the card and in that code: see target.cuh
  bool has_clusters = false;
  bool has_tensor_cores = true;  // some Turing cards take the instructions, but run them on their FP16 units
  bool has_watchdog = false;     // it drives a display, and ends any launch that lasts a few seconds

  bool has_ampere() const { return architecture >= 80; }  // BF16, TF32, m16n8k16 and cp.async
  bool has_pdl() const { return architecture >= 90; }
  std::string name() const;
};

// Makes the card current. Throws std::runtime_error with the reason if it cannot be used.
// NNLADDER_AS_CARD lowers what it reports to another card's, and NNLADDER_NO_HOPPER=1 its instructions to
// Ada's.
Device open_device(int index);

// For Stage::obstacle.
std::string gpu_obstacle(Precision precision, int device);
// For Stage::lacks_hardware.
bool lacks_tensor_cores(Precision precision, int device);

std::unique_ptr<Profiler> make_profiler(const Device& device, Precision precision);

// What an engine shares with its predictor.
struct Gpu {
  explicit Gpu(int index, std::shared_ptr<BlockPool> pool = nullptr)
      : device(open_device(index)), memory(std::move(pool)), shared_memory(device.shared_bytes) {}

  Device device;
  DeviceMemory memory;
  Stream stream;
  SharedMemoryOptIn shared_memory;
};

}  // namespace nnladder::cuda
