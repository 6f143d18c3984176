// Room for gathered samples, as a network's first op reads them.
#pragma once

#include <memory>

#include "common/train/job.hpp"
#include "v4_fused_streams/network/weights.cuh"

namespace nnladder::v4 {

template <class T>
class Inputs {
 public:
  // Gathers, and if the model starts with a whitening, applies that too. The weights must outlive it.
  static std::unique_ptr<const Inputs> make(const Weights<T>& weights, std::size_t rows,
                                            cuda::DeviceMemory& memory);
  // Of one sample.
  static std::size_t bytes_for(const Layout& layout) {
    return sizeof(T) *
           (layout.model().layers.front().whitens ? layout.layers().front().out : layout.input()).size();
  }

  Inputs() = default;
  virtual ~Inputs() = default;
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  virtual void gather(const Samples& on_device, const Batch& batch, cudaStream_t stream) const = 0;
  virtual void load_kernel() const = 0;  // now, and not at its first launch

  virtual const T* values(std::size_t row) const = 0;
  virtual const float* targets(std::size_t row) const = 0;
};

}  // namespace nnladder::v4
