// What every GPU engine and predictor starts with.
#pragma once

#include "common/cuda/device.hpp"
#include "common/cuda/launch.cuh"

namespace nnladder::cuda {

class OnGpu {
 protected:
  explicit OnGpu(std::shared_ptr<Gpu> gpu)
      : gpu_(std::move(gpu)), device_(gpu_->device), memory_(gpu_->memory), stream_(gpu_->stream) {}

  // Each entry point starts with this, since the calling thread may have another card current.
  void select_device() const { check(cudaSetDevice(device_.index), "cudaSetDevice"); }

  // Launches at least that many threads in a row.
  template <class Kernel, class... Arguments>
  void launch_threads(const Work& work, Kernel kernel, std::size_t threads,
                      const Arguments&... arguments) const {
    launch(work, kernel, one_thread_each(threads, stream_), arguments...);
  }

  std::shared_ptr<Gpu> gpu_;
  const Device& device_;
  DeviceMemory& memory_;
  const Stream& stream_;
};

class GpuEngine : public Engine, protected OnGpu {
 public:
  explicit GpuEngine(const Job& job, std::shared_ptr<BlockPool> pool = nullptr)
      : Engine(job), OnGpu(std::make_shared<Gpu>(job.device, std::move(pool))) {}
  std::string device() const final { return device_.name(); }
  std::unique_ptr<Profiler> profiler() const final {
    select_device();
    return make_profiler(device_, job().precision);
  }
};

class GpuPredictor : public Predictor, protected OnGpu {
 public:
  GpuPredictor(const PredictorSpec& spec, std::shared_ptr<Gpu> gpu)
      : Predictor(spec), OnGpu(std::move(gpu)) {}
  std::string device() const final { return device_.name(); }
};

}  // namespace nnladder::cuda
