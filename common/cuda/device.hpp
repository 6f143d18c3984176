#pragma once

#include <cstddef>
#include <string>

#include "common/cuda/runtime.hpp"
#include "common/train/engine.hpp"

namespace nnladder::cuda {

struct Device {
  std::string name;
  int sm_count = 0;
  int shared_bytes = 0;  // the most that a block may have
  // Of the code that this program runs on the card: 90 for Hopper. It is below the card's own if the
  // program was built for an older one. NNLADDER_NO_HOPPER=1 caps it at Ada's 89.
  int architecture = 0;
};

// Makes the card current. Throws std::runtime_error with the reason if it cannot be used.
Device open_device(int index);

// For Stage::obstacle.
std::string gpu_obstacle(Precision precision, int device);

// What every GPU engine starts with.
class GpuEngine : public Engine {
 public:
  explicit GpuEngine(const Job& job) : Engine(job), device_(open_device(job.device)) {}
  std::string device() const final { return device_.name; }
  std::unique_ptr<Profiler> profiler() const final;

 protected:
  Device device_;
  DeviceMemory memory_;
  Stream stream_;
};

}  // namespace nnladder::cuda
