// An op is one link of a network: what it launches forward, backward, and to update its weights.
#pragma once

#include <optional>

#include "v4_fused_streams/gemm/fused_layer.cuh"

namespace nnladder::v4 {

// One batch, in device memory. For training it has targets, settings and scores; for inference, logits.
template <class T>
struct DeviceBatch {
  const T* inputs;
  int rows;
  const float* targets = nullptr;
  const StepSettings* settings = nullptr;
  Score* scores = nullptr;
  float* logits = nullptr;         // [rows][outputs]
  const float* weights = nullptr;  // [rows], of the samples in the loss
};

// A fused layer, and the one that feeds it unless the batch itself does.
template <class T>
struct Link {
  FusedLayer<T> own;
  std::optional<FusedLayer<T>> previous;

  const T* input(const DeviceBatch<T>& batch) const { return previous ? previous->output : batch.inputs; }
};

// All of these only enqueue.
template <class T>
class Op {
 public:
  Op() = default;
  virtual ~Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  // Before inference: takes in the weights as they now are.
  virtual void refresh(cudaStream_t /*stream*/) const {}

  virtual void forward(const DeviceBatch<T>& batch, const StreamContext& context) const = 0;
  // Hands the gradient on to the op before. It is not called for the first op that has weights.
  virtual void backward(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const {}

  // If that is bound by memory, how many bytes it moves: see Beside.
  virtual double bytes_moved_back(const DeviceBatch<T>& /*batch*/, const Handover& /*handover*/) const {
    return 0;
  }

  // Whether it has weights that `backward` does not update.
  virtual bool has_weights() const { return false; }
  // The weight gradient and the optimizer's step. It overwrites weights that `backward` reads.
  virtual void update(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const {}
  // After every op's update.
  virtual void end_step(const DeviceBatch<T>& /*batch*/, const StreamContext& /*context*/) const {}
};

}  // namespace nnladder::v4
